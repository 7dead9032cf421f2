#include "core/session/quiesce.h"

#include "core/sandbox/agent_call.h"
#include "core/sandbox/lifecycle.h"
#include "core/sandbox/workspace.h"
#include "core/session/open_execs.h"

WAITS static int freeze(struct session *session, struct failure *failure) {
    open_execs_stop_clock(&session->open_execs, wall_now());
    return agent_inquire_and_wait(session->sandbox, json_pack("{s:s}", "op", "freeze"), NULL,
                                  failure);
}

WAITS static int thaw(struct sandbox *sandbox, struct failure *failure) {
    json_t *request = json_pack("{s:s, s:I}", "op", "thaw", "time_us", (json_int_t)wall_now());
    return agent_inquire_and_wait(sandbox, request, NULL, failure);
}

int session_thaw(struct session *session, struct failure *failure) {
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
    freeze(session, IGNORED);
    int result = task_check(failure) ?: sandbox_pause(session->sandbox, failure);
    if (result < 0)
        session_unquiesce(session, IGNORED);
    return result;
}

int session_capture(struct session *session, bool is_whole, struct capture **ret_capture,
                    struct failure *failure) {
    int result = freeze(session, failure);
    result = result ?: sandbox_pause(session->sandbox, failure);
    result = result ?: sandbox_capture(session->sandbox, is_whole, ret_capture, failure);
    if (result == 0)
        return let_run(session, is_whole ? NULL : *ret_capture, failure);
    session_unquiesce(session, IGNORED);
    return result;
}

/* The agent in a guest that release 0.1.0 has started packs nothing until it is thawed. */
WAITS static int freeze_for_packing(struct sandbox *sandbox, struct failure *failure) {
    AUTO_JSON json_t *reply = NULL;
    json_t *request = json_pack("{s:s, s:b}", "op", "freeze", "settles", true);
    if (agent_inquire_and_wait(sandbox, request, &reply, failure) < 0)
        return failure->error;
    return json_get_bool(reply, "packs_frozen") ? 0 : thaw(sandbox, failure);
}

int session_pack(struct session *session, struct sandbox *sandbox, int archive, uint64_t room,
                 struct failure *failure) {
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
