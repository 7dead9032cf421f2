#include "core/session/quiesce.h"

#include "core/sandbox/agent_call.h"
#include "core/sandbox/lifecycle.h"
#include "core/sandbox/workspace.h"
#include "core/session/open_execs.h"
#include "core/session/writers.h"
#include "lib/trace.h"

/* A guest may hold back about this part of its memory. */
#define DIRTY_PART 4
#define SYNC_PATIENCE_MIN (30 * SECOND)
#define SYNC_PATIENCE_MAX (10 * MINUTE)

int session_freeze(struct session *session, struct failure *failure) {
    trace_stage("freeze");
    open_execs_stop_clock(&session->open_execs, wall_now());
    int result = agent_inquire_and_wait(session->sandbox, json_pack("{s:s}", "op", "freeze"), 0,
                                        NULL, failure);
    if (result < 0 || !written_volume_bytes(session->settings))
        return result;
    uint64_t dirty = json_get_integer(session->settings, "memory_bytes") / DIRTY_PART,
             limit = MIN(SYNC_PATIENCE_MIN +
                             dirty / session_limit(session, "disk_bytes_per_s") * SECOND,
                         SYNC_PATIENCE_MAX);
    return agent_inquire_and_wait(session->sandbox, json_pack("{s:s}", "op", "sync_volumes"), limit,
                                  NULL, failure)
               ?: agent_inquire_and_wait(session->sandbox,
                                         json_pack("{s:s, s:b}", "op", "freeze", "volumes", true),
                                         SYNC_PATIENCE_MIN, NULL, failure);
}

WAITS static int thaw(struct sandbox *sandbox, struct failure *failure) {
    json_t *request = json_pack("{s:s, s:I}", "op", "thaw", "time_us", (json_int_t)wall_now());
    return agent_inquire_and_wait(sandbox, request, 0, NULL, failure);
}

int session_thaw(struct session *session, struct failure *failure) {
    trace_stage("thaw");
    int result = task_check(failure) ?: thaw(session->sandbox, failure);
    if (!task_is_cancelled())
        open_execs_start_clock(&session->open_execs);
    return result;
}

/* If the guest is not paused after all, it can still be thawed. */
WAITS static int let_run(struct session *session, struct capture *sealed, struct failure *failure) {
    int result = task_check(failure) ?: sandbox_resume(session->sandbox, sealed, failure);
    int thawed = session_thaw(session, result < 0 ? IGNORED : failure);
    return result ?: thawed;
}

int session_unquiesce(struct session *session, struct failure *failure) {
    return let_run(session, NULL, failure);
}

int session_quiesce(struct session *session, struct failure *failure) {
    session_freeze(session, IGNORED);
    int result = task_check(failure) ?: sandbox_pause(session->sandbox, failure);
    if (result < 0)
        session_unquiesce(session, IGNORED);
    return result;
}

int session_capture(struct session *session, bool is_whole, const char *actor,
                    struct capture **ret_capture, json_t **ret_settings, struct failure *failure) {
    bool is_paused = session_is_paused(session);
    int result = is_paused ? 0 : session_freeze(session, failure) ?: sandbox_pause(session->sandbox, failure);
    trace_stage("capture");
    result = result ?: writers_commit(session, actor, ret_settings, failure);
    if (result == 0 && ret_capture)
        result = sandbox_capture(session->sandbox, is_whole, ret_capture, failure);
    if (is_paused)
        return result;
    if (result == 0)
        return let_run(session, is_whole || !ret_capture ? NULL : *ret_capture, failure);
    session_unquiesce(session, IGNORED);
    return result;
}

/* The agent in a guest that release 0.1.0 has started packs nothing until it is thawed. */
WAITS static int freeze_for_packing(struct sandbox *sandbox, struct failure *failure) {
    AUTO_JSON json_t *reply = NULL;
    json_t *request = json_pack("{s:s, s:b}", "op", "freeze", "settles", true);
    if (agent_inquire_and_wait(sandbox, request, 0, &reply, failure) < 0)
        return failure->error;
    return json_get_bool(reply, "packs_frozen") ? 0 : thaw(sandbox, failure);
}

int session_pack(struct session *session, struct sandbox *sandbox, int archive, uint64_t room,
                 struct failure *failure) {
    trace_stage("pack");
    uint64_t began = monotonic_now();
    bool was_paused = sandbox->paused_since != 0;
    open_execs_stop_clock(&session->open_execs, wall_now());
    int result = (was_paused ? sandbox_resume(sandbox, NULL, failure) : 0)
                     ?: freeze_for_packing(sandbox, failure);
    if (result == 0) {
        sandbox->is_being_packed = true;
        result = workspace_pack(sandbox, archive, room, failure);
    }
    if (task_check(failure) < 0)
        return failure->error;
    sandbox->is_being_packed = false;
    agent_calls_postpone(sandbox, monotonic_now() - began);
    if (sandbox != session->sandbox)
        return result;
    int restored =
        (was_paused ? session_quiesce : session_thaw)(session, result < 0 ? IGNORED : failure);
    return result ?: restored;
}
