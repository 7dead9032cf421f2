#include "core/fleet/parking.h"

#include "core/fleet/idempotency.h"
#include "core/fleet/membership.h"
#include "core/fleet/ownership.h"
#include "core/sandbox/host_class.h"
#include "core/session/delete.h"
#include "core/session/records.h"
#include "lib/fleet/settings.h"

#define TRIES_MAX 3

static int64_t epoch_of(const struct session *session) {
    return json_get_integer(session->settings, "moves");
}

static bool is_stored(const struct session *session) {
    return session->residence != RESIDES_IN_MEMORY;
}

json_t *session_host_class(const struct session *session) {
    json_t *host_class = json_copy(session->host_class) ?: host_class_needed();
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
           session->residence != RESIDES_IN_STORE;
}

bool session_lives_anywhere(const char *id) {
    struct failure unused;
    return session_in_memory(id) ||
           (fleet_is_on() && (!ownerships_are_known() || membership_check(&unused) < 0 ||
                              (ownership_of(id) && !json_object_get(ownership_of(id), "ended"))));
}

WAITS static int check_still_ours(struct session *session, struct failure *failure) {
    session_heed_ownership(session);
    return task_check(failure) ?: membership_check(failure);
}

/* A repeat of its create must find it on whichever host it goes to. */
WAITS static int settle_keys(struct session *session, struct failure *failure) {
    AUTO_JSON json_t *keys = NULL;
    if (session->migration.has_settled_keys || epoch_of(session) > 0)
        return 0;
    int result = AWAIT(&keys, failure, idempotency_find_makers, session->id, session->created);
    for (size_t i = 0; i < json_array_size(keys) && result == 0; i++)
        result = key_settle(json_array_get(keys, i), failure);
    session->migration.has_settled_keys = result == 0;
    return result;
}

/* With a `record`, the session is parked. */
WAITS static int swap(struct session *session, const json_t *record, struct failure *failure) {
    int result = -ESTALE;
    for (unsigned tries = 0; tries < TRIES_MAX && result == -ESTALE; tries++) {
        if (check_still_ours(session, failure) < 0)
            return failure->error;
        json_t *ownership = json_pack("{s:s, s:I, s:s, s:b}", "host", membership_name(), "epoch",
                                      (json_int_t)epoch_of(session), "tenant",
                                      session_tenant_name(session), "parked", record != NULL);
        if (record)
            json_object_update_new(ownership,
                                   json_pack("{s:o, s:I}", "like", session_host_class(session),
                                             "expires_us", (json_int_t)session->expires));
        result =
            ownership_swap(session->id, json_get_integer(ownership_of(session->id), "revision"),
                           ownership, record, failure);
    }
    return result;
}

WAITS static int park(struct session *session, struct failure *failure) {
    AUTO_JSON json_t *row = NULL;
    if (check_still_ours(session, failure) < 0 || settle_keys(session, failure) < 0 ||
        record_export(session, &row, failure) < 0)
        return failure->error;
    AUTO_JSON json_t *record =
        json_pack("{s:I, s:O?}", "tenant_number", (json_int_t)session->tenant->number, "row", row);
    return swap(session, record, failure);
}

WAITS static int tell_fleet(struct session *session, bool parks, struct failure *failure) {
    int result = parks ? park(session, failure) : swap(session, NULL, failure);
    if (is_stored(session))
        session_reside(session, parks && result == 0 ? RESIDES_PARKED : RESIDES_IN_STORE);
    if (result == 0)
        return 0;
    failure->error = -EAGAIN;
    return fail_within(failure, "the fleet cannot be told where the session is");
}

int session_publish(struct session *session, struct failure *failure) {
    return session_ownership_is_right(session) ? 0
                                               : tell_fleet(session, is_stored(session), failure);
}

/* It swaps even a record that is not parked, since a write that was given up may still land. */
int session_unpark(struct session *session, struct failure *failure) {
    return tell_fleet(session, false, failure);
}
