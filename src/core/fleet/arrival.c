#include "core/fleet/arrival.h"

#include "core/fleet/membership.h"
#include "core/fleet/ownership.h"
#include "core/image/replication.h"
#include "core/session/admission.h"
#include "core/session/pause.h"
#include "core/session/records.h"
#include "core/session/resume.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/members.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/text.h"

#define WAKING_RETRY_PERIOD (2 * SECOND)

/* The steps follow each other from the bottom of this file to its top. */
struct arrival {
    char *id, *from;
    int64_t revision, epoch;
    bool must_fit;
    json_t *row;
    control_callback *callback;
    void *userdata;
};

struct alarm {
    struct timer timer;
    struct session *session;
};

static json_t *arriving; /* as keys */

bool session_is_arriving(const char *id) {
    return json_object_get(arriving, id) != NULL;
}

static void ring(struct timer *timer);

/* Its tenant may be at its limit for a while, or the host full. Any request tries as well. */
static void on_woken(void *userdata, const struct failure *failure) {
    struct alarm *alarm = userdata;
    if (failure && (failure->error == -EAGAIN || failure->error == -EUSERS ||
                    failure->error == -EHOSTUNREACH)) {
        timer_start(&alarm->timer, WAKING_RETRY_PERIOD, ring);
        return;
    }
    if (failure && session_is_live(alarm->session))
        log_warning("session %s has arrived, but does not wake: %s", alarm->session->id,
                    failure->text);
    timer_stop(&alarm->timer);
    session_unref(alarm->session);
    free(alarm);
}

static void ring(struct timer *timer) {
    struct alarm *alarm = CONTAINER_OF(timer, struct alarm, timer);
    if (session_is_shelved(alarm->session) && !alarm->session->travel.is_leaving)
        session_resume(alarm->session, ACTOR_SYSTEM, on_woken, alarm);
    else
        on_woken(alarm, NULL);
}

static void finish(void *userdata, const struct failure *failure) {
    AUTO_FREE struct arrival *arrival = userdata;
    json_object_del(arriving, arrival->id);
    arrival->callback(arrival->userdata, failure);
    json_decref(arrival->row);
    free(arrival->from);
    free(arrival->id);
}

static void on_imported(void *userdata, json_t *rows, const struct failure *failure) {
    struct arrival *arrival = userdata;
    struct session *session = session_in_memory(arrival->id);
    if (session) {
        struct alarm *alarm = NEW(struct alarm);
        metric_add(METRIC_SESSIONS_MOVED, 1, "direction=\"%s\"", "in");
        alarm->session = session_ref(session);
        ring(&alarm->timer);
    }
    finish(arrival, failure);
}

/* It stays parked, so that after a crash here it is simply taken again. */
static void on_swapped(void *userdata, const struct failure *failure) {
    struct arrival *arrival = userdata;
    if (failure)
        finish(arrival, failure);
    else
        record_import(arrival->row, arrival->from, arrival->epoch, on_imported, arrival);
}

static int check_fit(const struct arrival *arrival, const struct tenant *tenant,
                     struct failure *failure) {
    struct session *session = record_to_session(arrival->row);
    const struct resources needs = session_needs(session);
    int result = replication_require(session->settings, failure) ?: admission_check(NULL, &needs, failure)
?: admission_check_host(tenant, &needs, failure);
    session_unref(session);
    return result;
}

static void on_read(void *userdata, json_t *record, const struct failure *lost) {
    struct arrival *arrival = userdata;
    const json_t *ownership = ownership_of(arrival->id);
    arrival->row = json_incref(json_object_get(record, "row"));
    const struct tenant *tenant = tenant_find(json_get_string(arrival->row, "tenant"));
    struct failure failure = lost ? *lost : (struct failure){0};
    if (!lost && (json_get_integer(ownership, "revision") != arrival->revision ||
                  !json_get_bool(ownership, "parked")))
        fail(&failure, -ESTALE, "the session's place in the fleet has changed meanwhile");
    else if (!lost && (!tenant || tenant->number != json_get_integer(record, "tenant_number")))
        fail(&failure, -ENOENT, "this host does not know the session's tenant");
    if (failure.error || (arrival->must_fit && check_fit(arrival, tenant, &failure) < 0)) {
        finish(arrival, &failure);
        return;
    }
    json_t *ours = json_deep_copy(ownership);
    arrival->from = ownership_host(arrival->id);
    arrival->epoch = json_get_integer(ownership, "epoch") + ownership_is_elsewhere(arrival->id);
    json_object_update_new(ours, json_pack("{s:s, s:I}", "host", membership_name(), "epoch",
                                           (json_int_t)arrival->epoch));
    ownership_swap(arrival->id, arrival->revision, ours, NULL, on_swapped, arrival);
}

void session_take(const char *id, int64_t revision, bool must_fit, control_callback *callback,
                  void *userdata) {
    if (session_is_arriving(id) || session_lives(id)) {
        struct failure failure;
        fail(&failure, -EBUSY, "this host is still busy with that session");
        callback(userdata, &failure);
        return;
    }
    struct arrival *arrival = NEW(struct arrival);
    *arrival = (struct arrival){copy_string(id), .revision = revision, .must_fit = must_fit,
                                .callback = callback, .userdata = userdata};
    arriving = arriving ?: json_object();
    json_object_set_new(arriving, id, json_true());
    ownership_read_record(id, on_read, arrival);
}
