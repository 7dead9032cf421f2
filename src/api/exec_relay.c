#include "api/exec_relay.h"

#include "api/dialect.h"
#include "api/exec_report.h"
#include "api/problem.h"
#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/text.h"

/* Keeps proxies from closing a quiet stream, and finds a client that has gone. */
#define KEEP_ALIVE_PERIOD (5 * SECOND)

struct relay {
    struct request *request;
    enum relay_form form;
    const struct event_format *format;
    struct agent_call *call;
    struct key_claim *claim;
    struct exec_decoder decoder;
    struct exec_report *report;
    bool has_started_it, has_begun;
    uint64_t began, last_sent;
};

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

static void begin(struct relay *relay) {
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
        agent_call_close(&relay->call);
        reply_json(request, 202, json_incref(accepted));
    } else if (relay->form == RELAY_REPORT) {
        relay->report = report_new(request, relay->decoder.exec_id, on_room);
    } else {
        reply_events(request, relay->format->type);
        AUTO_BUFFER struct buffer text = {0};
        if (relay->format->opening)
            relay->format->opening(request, &text);
        send_text(relay, text.data, text.size);
    }
}

/* Takes the reference to `problem`, which is NULL unless it ends early. */
static void end(struct relay *relay, json_t *problem) {
    agent_call_close(&relay->call);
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
    if (!relay->has_begun) {
        if (frame->kind == FRAME_REPLY)
            begin(relay);
        return frame->kind == FRAME_REPLY;
    }

    struct exec_event event;
    if (frame->kind != FRAME_END) {
        if (!exec_decode(&relay->decoder, frame, &event))
            return false;
        if (event.kind == FRAME_EXIT)
            ledger_close(&relay->request->session->ledger, relay->decoder.exec_id, event.data);
        agent_call_pause(relay->call, !deliver(relay, &event));
    }
    if (frame->kind == FRAME_END || relay->decoder.has_exited)
        end(relay, NULL);
    return true;
}

static void on_failed(void *userdata, const struct failure *failure) {
    struct relay *relay = userdata;
    const struct session *session = relay->request->session;
    relay->call = NULL;
    if (relay->has_begun && !session_is_live(session)) {
        struct exec_event exit = exec_event_terminated(
            &relay->decoder, end_reason_names[session->reason], monotonic_now() - relay->began);
        deliver(relay, &exit);
        end(relay, NULL);
        return;
    }

    json_t *problem = problem_from_guest(relay->request, failure);
    if (!relay->has_begun)
        reply_problem(relay->request, problem);
    else
        end(relay, problem);
}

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
    idempotency_release(relay->claim);
    if (relay->format->stops_with_client && !relay->decoder.has_exited && relay->has_begun)
        interrupt(relay);
    if (relay->has_started_it)
        ledger_unfollow(&request->session->ledger, relay->decoder.exec_id);
    free(relay);
}

struct agent_call *exec_relay(struct request *request, const struct relay_plan *plan) {
    static const struct agent_handler handler = {on_frame, on_failed, .has_events = true};
    static const struct request_hooks hooks = {.drained = on_room, .closed = on_closed};
    struct relay *relay = NEW(struct relay);
    *relay = (struct relay){.request = request,
                            .form = plan->form,
                            .claim = plan->claim,
                            .format = dialect_of(request)->events};
    relay->has_started_it = equal(json_get_string(plan->operation, "op"), "exec");
    exec_decoder_init(&relay->decoder, json_get_string(plan->operation, "id"), plan->output_limit);
    request_hook(request, &hooks, relay);
    return relay->call =
               agent_call_open(request->session->sandbox, plan->operation, &handler, relay);
}
