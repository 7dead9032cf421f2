#include "core/http/v1/exec_relay.h"

#include "core/fleet/ownership.h"
#include "core/http/proxy/relay.h"
#include "core/http/server/dialect.h"
#include "core/http/server/problem.h"
#include "core/http/v1/exec_report.h"
#include "core/session/open_execs.h"
#include "core/session/records.h"
#include "core/session/resume.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* Keeps proxies from closing a quiet stream, and finds a client that has gone. */
#define KEEP_ALIVE_PERIOD (5 * SECOND)
#define PICK_UP_POLL (200 * MILLISECOND)

struct relay {
    struct request *request;
    enum relay_form form;
    const struct event_format *format;
    struct agent_call *call;
    struct key_claim *claim;
    struct exec_decoder decoder;
    struct exec_report *report;
    char *program; /* of an exec in the background; or NULL */
    bool has_started_it, has_begun, is_attached;
    uint64_t began, last_sent, paused_at;
    struct timer pick_up; /* runs while it waits for the session to come back from the store */
};

static const struct agent_handler handler;

static void on_room(struct request *request) {
    struct relay *relay = request->state;
    if (relay->call)
        agent_call_pause(relay->call, false);
}

static bool send_text(struct relay *relay, const char *text, size_t size) {
    relay->last_sent = monotonic_now();
    return stream_write(relay->request, text, size);
}

/* Releases the event. Returns whether there is room for more. */
static bool deliver(struct relay *relay, const struct exec_event *event) {
    AUTO_BUFFER struct buffer text = {0};
    if (relay->form == RELAY_EVENTS)
        relay->format->exec_event(relay->request, event, &text);
    bool has_room = relay->form == RELAY_EVENTS ? send_text(relay, text.data, text.size)
                                                : report_add(relay->report, event);
    json_decref(event->data);
    return has_room;
}

static void begin(struct relay *relay, const struct frame *frame) {
    struct request *request = relay->request;
    AUTO_JSON json_t *accepted = json_pack("{s:s}", "exec_id", relay->decoder.exec_id);
    relay->has_begun = true;
    relay->began = relay->last_sent = monotonic_now();
    session_note_exec(request->session);
    /* Should this be lost, a repeat still finds the exec, whose id comes from the key. */
    if (relay->claim) {
        struct transaction *transaction = transaction_new();
        idempotency_record(relay->claim, accepted, transaction);
        transaction_commit(transaction, NULL, NULL);
    }
    idempotency_release(relay->claim);
    relay->claim = NULL;

    if (relay->form == RELAY_ACCEPTED) {
        AUTO_JSON json_t *told = frame_json(frame);
        int error = json_get_integer(told, "start_error") & UINT8_MAX;
        if (error && relay->program)
            json_object_set_new(
                accepted, "start_error",
                json_sprintf("%s: %s", relay->program,
                             error == ENOENT ? "command not found" : strerror(error)));
        agent_call_close(&relay->call);
        reply_json(request, 202, json_incref(accepted));
    } else if (relay->form == RELAY_REPORT) {
        relay->report = report_new(request, relay->decoder.exec_id, on_room);
    } else {
        reply_events(request, relay->format->type);
        AUTO_BUFFER struct buffer text = {0};
        if (relay->format->opening && !relay->decoder.sequence)
            relay->format->opening(request, &text);
        send_text(relay, text.data, text.size);
    }
}

/* Takes the reference to `problem`, which is NULL unless it ends early. */
static void end(struct relay *relay, json_t *problem) {
    agent_call_close(&relay->call);
    timer_stop(&relay->pick_up);
    if (relay->form == RELAY_REPORT && problem) {
        report_abandon(relay->report, problem);
    } else if (relay->form == RELAY_REPORT) {
        report_send(relay->report);
    } else {
        AUTO_BUFFER struct buffer text = {0};
        bool is_whole = relay->format->end(relay->request, relay->decoder.sequence, problem, &text);
        json_decref(problem);
        send_text(relay, text.data, text.size);
        stream_end(relay->request, is_whole);
    }
}

static void on_heartbeat(struct relay *relay) {
    AUTO_BUFFER struct buffer text = {0};
    if ((relay->form == RELAY_REPORT || relay->format->stops_with_client) &&
        request_client_has_left(relay->request)) {
        end(relay,
            problem_new(INVALID_STATE, "the client closed its connection; the exec goes on"));
    } else if (relay->form == RELAY_EVENTS &&
               monotonic_now() - relay->last_sent >= KEEP_ALIVE_PERIOD) {
        relay->format->keep_alive(relay->request, &text);
        send_text(relay, text.data, text.size);
    }
}

static bool on_frame(void *userdata, const struct frame *frame) {
    struct relay *relay = userdata;
    if (frame->kind == FRAME_HEARTBEAT) {
        if (relay->has_begun)
            on_heartbeat(relay);
        return true;
    }
    /* The time of a pause is no part of a duration. */
    relay->began += relay->paused_at ? monotonic_now() - relay->paused_at : 0;
    relay->paused_at = 0;
    if (!relay->is_attached) {
        relay->is_attached = true;
        if (frame->kind == FRAME_REPLY && !relay->has_begun)
            begin(relay, frame);
        return frame->kind == FRAME_REPLY;
    }

    struct exec_event event;
    if (frame->kind != FRAME_END) {
        if (!exec_decode(&relay->decoder, frame, &event))
            return false;
        if (event.kind == FRAME_EXIT)
            open_execs_close(&relay->request->session->open_execs, relay->decoder.exec_id,
                             event.data);
        agent_call_pause(relay->call, !deliver(relay, &event));
    }
    if (frame->kind == FRAME_END || relay->decoder.has_exited)
        end(relay, NULL);
    return true;
}

static void end_with_session(struct relay *relay) {
    const struct session *session = relay->request->session;
    struct exec_event exit = exec_event_terminated(
        &relay->decoder, end_reason_names[session->reason], session_end_cause(session),
        (relay->paused_at ?: monotonic_now()) - relay->began);
    deliver(relay, &exit);
    end(relay, NULL);
}

static void follow_to_new_host(struct relay *relay) {
    struct request *request = relay->request;
    const struct member *host =
        member_find(json_get_string(ownership_of(request->session->id), "host") ?: "");
    AUTO_FREE char *position =
        format_string("%s:%lu:%d", relay->decoder.exec_id, relay->decoder.sequence,
                      json_get_bool(request->notes, "has_terminal"));
    if (host)
        relay_rest_of_stream(request, host, position);
    else
        end(relay, problem_session_ended(request->session));
}

static void pick_up(struct timer *timer) {
    struct relay *relay = CONTAINER_OF(timer, struct relay, pick_up);
    const struct session *session = relay->request->session;
    if (session->residence == RESIDES_ELSEWHERE) {
        follow_to_new_host(relay);
    } else if (!session_is_live(session)) {
        end_with_session(relay);
    } else if (session_is_paused(session)) {
        timer_start(timer, PICK_UP_POLL, pick_up);
        on_heartbeat(relay);
    } else {
        relay->is_attached = false;
        relay->call = agent_call_open(session->sandbox,
                                      json_pack("{s:s, s:s, s:I}", "op", "attach", "id",
                                                relay->decoder.exec_id, "after",
                                                (json_int_t)relay->decoder.sequence),
                                      &handler, relay);
    }
}

/* As a client that attaches again would. The request may end meanwhile. */
WAITS static void resume_for_client(void *userdata) {
    const struct request *request = userdata;
    AUTO_FREE char *actor = copy_string(request->token->id);
    session_resume(request->session, actor, IGNORED);
}

static bool outlasts_pause(void *userdata) {
    struct relay *relay = userdata;
    if (!relay->has_begun || relay->form != RELAY_EVENTS)
        return false;
    AUTO_BUFFER struct buffer text = {0};
    relay->paused_at = relay->paused_at ?: monotonic_now();
    if (relay->format->paused)
        relay->format->paused(relay->request, relay->decoder.sequence, &text);
    else if (relay->format->stops_with_client &&
             relay->request->session->paused_by == PAUSED_BY_TIMEOUT)
        task_start(resume_for_client, relay->request);
    send_text(relay, text.data, text.size);
    return true;
}

static json_t *problem_of_exec(const struct relay *relay, const struct failure *failure) {
    const struct request *request = relay->request;
    AUTO_FREE char *path =
        format_string("/v1/sessions/%s/execs/%s", request->session->id, relay->decoder.exec_id);
    AUTO_FREE char *advice =
        format_string("do not send it again, but follow it with GET %s%s%s", path,
                      relay->form == RELAY_EVENTS ? "/events" : "?wait_s=600",
                      relay->has_begun ? "" : ", which is a 404 if it never began");
    json_t *problem = problem_from_call(request, failure,
                                        relay->has_begun        ? BEGUN
                                        : relay->has_started_it ? PERHAPS_BEGUN
                                                                : NOT_BEGUN,
                                        advice);
    if (relay->has_begun || problem_is(problem, GUEST_UNRESPONSIVE) ||
        json_is_null(json_object_get(problem, "began")))
        json_object_set_new(problem, "exec_id", json_string(relay->decoder.exec_id));
    return problem;
}

static void on_failed(void *userdata, const struct failure *failure) {
    struct relay *relay = userdata;
    const struct session *session = relay->request->session;
    relay->call = NULL;
    if (!relay->has_begun) {
        reply_problem(relay->request, problem_of_exec(relay, failure));
    } else if (!session_is_live(session)) {
        end_with_session(relay);
    } else if (session_is_paused(session) && !relay->format->paused) {
        relay->paused_at = relay->paused_at ?: monotonic_now();
        timer_start(&relay->pick_up, PICK_UP_POLL, pick_up);
        if (session->pause_stores && session->paused_by == PAUSED_BY_CALLER)
            task_start(resume_for_client, relay->request);
    } else {
        end(relay, problem_of_exec(relay, failure));
    }
}

static const struct agent_handler handler = {on_frame, on_failed, .outlasts_pause = outlasts_pause,
                                             .has_events = true};

static void on_interrupted(void *unused, json_t *reply, const struct failure *failure) {
}

/* To the agent, signal zero is a timeout: an interrupt, and a kill if that is ignored. */
static void interrupt(const struct relay *relay) {
    agent_ask(
        relay->request->session->sandbox,
        json_pack("{s:s, s:s, s:i}", "op", "signal", "id", relay->decoder.exec_id, "signal", 0), 0,
        on_interrupted, NULL);
}

static void on_closed(struct request *request) {
    struct relay *relay = request->state;
    agent_call_close(&relay->call);
    timer_stop(&relay->pick_up);
    free(relay->program);
    idempotency_release(relay->claim);
    if (relay->format->stops_with_client && !relay->decoder.has_exited && relay->has_begun)
        interrupt(relay);
    if (relay->has_started_it)
        open_execs_unfollow(&request->session->open_execs, relay->decoder.exec_id);
    free(relay);
}

struct agent_call *exec_relay(struct request *request, const struct relay_plan *plan) {
    static const struct request_hooks hooks = {.drained = on_room, .closed = on_closed};
    struct relay *relay = NEW(struct relay);
    *relay = (struct relay){.request = request,
                            .form = plan->form,
                            .claim = plan->claim,
                            .format = request->dialect->events};
    relay->has_started_it = equal(json_get_string(plan->operation, "op"), "exec");
    exec_decoder_init(&relay->decoder, json_get_string(plan->operation, "id"), plan->output_limit);
    relay->decoder.sequence = plan->seen;
    const char *program =
        json_string_value(json_array_get(json_object_get(plan->operation, "argv"), 0));
    relay->program = program && plan->form == RELAY_ACCEPTED ? copy_string(program) : NULL;
    request_hook(request, &hooks, relay);
    return relay->call =
               agent_call_open(request->session->sandbox, plan->operation, &handler, relay);
}
