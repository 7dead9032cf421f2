#include "core/session/adopt.h"

#include "core/sandbox/isolation.h"
#include "core/sandbox/lifecycle.h"
#include "core/session/abuse.h"
#include "core/session/activation.h"
#include "core/session/events.h"
#include "core/session/network/network.h"
#include "core/session/open_execs.h"
#include "core/session/operation.h"
#include "core/session/pause.h"
#include "core/session/quiesce.h"
#include "core/session/records.h"
#include "core/session/settings.h"
#include "core/session/timers.h"
#include "lib/log.h"

/* The last daemon may have died between a change to the guest and its record. */
WAITS static void match_record(void *userdata) {
    AUTO_SESSION struct session *session = session_ref(userdata);
    struct operation operation;
    if (operation_begin(&operation, session, OPERATION_ADOPT, IGNORED) == 0) {
        if (session_is_paused(session))
            sandbox_pause(session->sandbox, IGNORED);
        else
            session_unquiesce(session, IGNORED);
    }
    session_plan_storing(session, (uint64_t)(session_settings()->pause_in_memory_s * SECOND));
    operation_end(&operation);
    if (session_is_paused(session) && session->paused_by == PAUSED_BY_OUTAGE)
        session_resume_unasked(session);
}

static void adopt(struct session *session, struct tenant *tenant, struct sandbox *sandbox,
                  const json_t *row) {
    log_info("session %s is adopted", session->id);
    session->largest_output_limit = UINT64_MAX; /* not known */
    if (session->state == SESSION_SNAPSHOTTING) {
        session_move(session, SESSION_RUNNING);
        record_state(session);
    }
    if (session_is_paused(session))
        open_execs_stop_clock(&session->open_execs, session->paused_at);
    record_load_secrets(session, row);
    session_activate(session, tenant, sandbox);
    if (!session->metered_at && !session_is_paused(session))
        record_usage_alone(session);
    /* Schema 6 has only the time at which it expires to tell that by. */
    if (!json_get_string(row, "paused_by") && session->expires < session_end_of_pause(session))
        session->paused_by = PAUSED_BY_HOST;
    abuse_note_adoption(session);
    if (json_object_get(session->settings, "purpose"))
        session_end(session, END_DELETED,
                    json_pack("{s:s}", "cause", "the daemon that needed it has stopped"));
    if (!sandbox || !session_is_live(session))
        return;
    task_start(match_record, session);
    network_adopt(session);
    open_execs_review(&session->open_execs);
}

void session_recover(const json_t *row) {
    AUTO_SESSION struct session *session = record_to_session(row);
    AUTO_JSON json_t *execs = json_get_parsed(row, "execs");
    struct tenant *tenant = tenant_find(session_tenant_name(session));
    bool is_same_boot = record_is_of_this_boot(row),
         is_stored = session->residence == RESIDES_IN_STORE;
    struct sandbox *sandbox =
        is_same_boot && tenant && !is_stored
            ? sandbox_adopt(session->id, (int)json_get_integer(row, "slot"), session->settings)
            : NULL;
    open_execs_load(&session->open_execs, execs,
                    session_is_paused(session) ? session->paused_at : wall_now());
    if (sandbox || (tenant && is_stored)) {
        adopt(session, tenant, sandbox, row);
        return;
    }
    session->has_died_unseen = true;
    session_register(session, NULL);
    session_end(session, is_same_boot ? END_CRASHED : END_HOST_LOST, NULL);
}

int sessions_recover(struct failure *failure) {
    AUTO_JSON json_t *rows = records_read_live(failure);
    if (!rows)
        return failure->error;
    for (size_t i = 0; i < json_array_size(rows); i++)
        session_recover(json_array_get(rows, i));
    sandboxes_sweep();
    return 0;
}
