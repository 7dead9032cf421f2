#include "core/fleet/takeover.h"

#include "core/fleet/membership.h"
#include "core/fleet/ownership.h"
#include "core/image/replication.h"
#include "core/session/admission.h"
#include "core/session/adopt.h"
#include "core/session/records.h"
#include "core/session/resume.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/metrics.h"

#define RESUME_RETRY_PERIOD (2 * SECOND)

static json_t *arriving; /* as keys */

bool session_is_arriving(const char *id) {
    return json_object_get(arriving, id) != NULL;
}

/* Its tenant may be at its limit for a while, or the host full. Any request tries as well. */
WAITS static void resume_when_possible(void *userdata) {
    AUTO_SESSION struct session *session = session_ref(userdata);
    struct failure failure;
    while (session_is_evicted(session) && !session->migration.is_leaving) {
        int result = session_resume(session, ACTOR_SYSTEM, &failure);
        if (result != -EAGAIN && result != -EUSERS && result != -EHOSTUNREACH) {
            if (result < 0 && session_is_live(session))
                log_warning("session %s has arrived, but does not wake: %s", session->id,
                            failure.text);
            return;
        }
        task_sleep(RESUME_RETRY_PERIOD, IGNORED);
    }
}

static int check_fit(const json_t *row, const struct tenant *tenant, struct failure *failure) {
    AUTO_SESSION struct session *session = record_to_session(row);
    const struct resources needs = session_needs(session);
    /* Its volumes are fetched as it resumes. */
    json_object_del(session->settings, "volumes");
    if (replication_require(session->settings, failure) < 0 ||
        admission_check(NULL, &needs, failure) < 0)
        return failure->error;
    return admission_check_host(tenant, &needs, failure);
}

/* It stays parked, so that after a crash here it is simply taken again. */
WAITS static int take(const char *id, int64_t revision, bool must_fit, struct failure *failure) {
    AUTO_JSON json_t *record = ownership_read_record(id, failure), *rows = NULL;
    if (!record)
        return failure->error;
    const json_t *ownership = ownership_of(id);
    json_t *row = json_object_get(record, "row");
    const struct tenant *tenant = tenant_find(json_get_string(row, "tenant"));
    if (json_get_integer(ownership, "revision") != revision || !json_get_bool(ownership, "parked"))
        return fail(failure, -ESTALE, "the session's owner in the fleet has changed meanwhile");
    if (!tenant || tenant->number != json_get_integer(record, "tenant_number"))
        return fail(failure, -ENOENT, "this host does not know the session's tenant");
    if (must_fit && check_fit(row, tenant, failure) < 0)
        return failure->error;

    AUTO_FREE char *from = ownership_host(id);
    json_int_t epoch = json_get_integer(ownership, "epoch") + ownership_is_elsewhere(id);
    json_t *ours = json_deep_copy(ownership);
    json_object_update_new(ours,
                           json_pack("{s:s, s:I}", "host", membership_name(), "epoch", epoch));
    if (ownership_swap(id, revision, ours, NULL, failure) < 0 ||
        record_import(row, from, epoch, &rows, failure) < 0)
        return failure->error;
    session_recover(json_array_get(rows, 0));
    metric_add(METRIC_SESSIONS_MOVED, 1, "direction=\"%s\"", "in");
    task_start(resume_when_possible, session_in_memory(id));
    return 0;
}

int session_take(const char *id, int64_t revision, bool must_fit, struct failure *failure) {
    if (session_is_arriving(id) || session_in_memory(id))
        return fail(failure, -EBUSY, "this host is still busy with that session");
    arriving = arriving ?: json_object();
    json_object_set_new(arriving, id, json_true());
    int result = take(id, revision, must_fit, failure);
    json_object_del(arriving, id);
    return result;
}
