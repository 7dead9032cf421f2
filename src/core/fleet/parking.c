#include "core/fleet/parking.h"

#include "core/db/idempotency.h"
#include "core/fleet/idempotency.h"
#include "core/fleet/membership.h"
#include "core/fleet/ownership.h"
#include "core/sandbox/host_class.h"
#include "core/session/records.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/settings.h"
#include "lib/log.h"
#include "lib/text.h"

#define TRIES_MAX 3

/* The steps follow each other from the bottom of this file to its top. */
struct parking {
    struct session *session;
    bool parks;
    unsigned tries;
    json_t *keys, *record;
    control_callback *callback;
    void *userdata;
};

static int64_t epoch_of(const struct session *session) {
    return json_get_integer(session->settings, "moves");
}

static bool is_stored(const struct session *session) {
    return *session->stored_as && !session->sandbox;
}

json_t *session_host_class(const struct session *session) {
    json_t *host_class = json_copy(session->needs) ?: host_class_needed();
    json_object_set_new(host_class, "tier", json_string(tenant_tier(session->tenant)));
    return host_class;
}

/* An ownership with an earlier epoch comes from a backup of etcd. */
void session_heed_ownership(struct session *session) {
    const json_t *ownership = ownership_of(session->id);
    if (ownership_is_elsewhere(session->id) &&
        json_get_integer(ownership, "epoch") >= epoch_of(session))
        session_let_go(session, json_get_string(ownership, "host"));
}

bool session_ownership_is_right(const struct session *session) {
    const json_t *ownership = ownership_of(session->id);
    if (!ownership)
        return !is_stored(session) && epoch_of(session) == 0;
    return !ownership_is_elsewhere(session->id) && !json_object_get(ownership, "ended") &&
           json_get_bool(ownership, "parked") == is_stored(session) &&
           (session->travel.is_parked || !is_stored(session));
}

bool session_lives_anywhere(const char *id) {
    struct failure unused;
    return session_lives(id) ||
           (fleet_is_on() && (!ownerships_are_known() || membership_check(&unused) < 0 ||
                              (ownership_of(id) && !json_object_get(ownership_of(id), "ended"))));
}

static void finish(struct parking *parking, const struct failure *cause) {
    struct failure failure;
    if (cause)
        fail(&failure, -EAGAIN, "the fleet cannot be told where the session is: %.400s",
             cause->text);
    parking->session->travel.is_parked = parking->parks && !cause;
    parking->callback(parking->userdata, cause ? &failure : NULL);
    json_decref(parking->keys);
    json_decref(parking->record);
    free(parking);
}

/* Returns false, having finished, after a failure or the session's end. */
static bool goes_on(struct parking *parking, const struct failure *failure) {
    struct failure gone;
    fail(&gone, -ESHUTDOWN, "it is no longer on this host");
    session_heed_ownership(parking->session);
    if (!failure && session_is_live(parking->session) && membership_check(&gone) == 0)
        return true;
    finish(parking, failure ?: &gone);
    return false;
}

static void swap(struct parking *parking);

static void on_swapped(void *userdata, const struct failure *failure) {
    struct parking *parking = userdata;
    if (failure && failure->error == -ESTALE && ++parking->tries < TRIES_MAX)
        swap(parking);
    else
        finish(parking, failure);
}

static void swap(struct parking *parking) {
    const struct session *session = parking->session;
    if (!goes_on(parking, NULL))
        return;
    json_t *ownership = json_pack("{s:s, s:I, s:s, s:b}", "host", membership_name(), "epoch",
                                  (json_int_t)epoch_of(session), "tenant",
                                  session_tenant_name(session), "parked", parking->parks);
    if (parking->parks)
        json_object_update_new(ownership,
                               json_pack("{s:o, s:I}", "like", session_host_class(session),
                                         "expires_us", (json_int_t)session->expires));
    ownership_swap(session->id, json_get_integer(ownership_of(session->id), "revision"), ownership,
                   parking->record, on_swapped, parking);
}

static void on_exported(void *userdata, json_t *row, const struct failure *failure) {
    struct parking *parking = userdata;
    if (!goes_on(parking, failure))
        return;
    parking->record = json_pack("{s:I, s:O?}", "tenant_number",
                                (json_int_t)parking->session->tenant->number, "row", row);
    swap(parking);
}

static void settle_next_key(void *userdata, json_t *unused, const struct failure *failure) {
    struct parking *parking = userdata;
    AUTO_JSON json_t *key = json_incref(json_array_get(parking->keys, 0));
    if (!goes_on(parking, failure))
        return;
    json_array_remove(parking->keys, 0);
    parking->session->travel.has_settled_keys = !key;
    if (key)
        key_settle(key, settle_next_key, parking);
    else
        record_export(parking->session, on_exported, parking);
}

static void on_keys_found(void *userdata, json_t *rows, const struct failure *failure) {
    struct parking *parking = userdata;
    parking->keys = json_copy(rows);
    settle_next_key(parking, NULL, failure);
}

static void begin(struct session *session, bool parks, control_callback *callback, void *userdata) {
    struct parking *parking = NEW(struct parking);
    *parking = (struct parking){session, parks, .callback = callback, .userdata = userdata};
    if (!parks)
        swap(parking);
    else if (session->travel.has_settled_keys || epoch_of(session) > 0)
        settle_next_key(parking, NULL, NULL);
    else
        idempotency_find_makers(session->id, session->created, on_keys_found, parking);
}

void session_park(struct session *session, control_callback *callback, void *userdata) {
    if (!fleet_is_on() || session_ownership_is_right(session))
        callback(userdata, NULL);
    else
        begin(session, is_stored(session), callback, userdata);
}

/* It swaps even an ownership that is not parked, since a write that was given up may still land. */
void session_unpark(struct session *session, control_callback *callback, void *userdata) {
    if (fleet_is_on())
        begin(session, false, callback, userdata);
    else
        callback(userdata, NULL);
}
