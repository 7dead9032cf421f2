#include "core/sandbox/agent_call.h"

#include <string.h>
#include <sys/socket.h>

#include "core/sandbox/folder.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/wait.h"

#define READ_BYTES (128 * KIB)
/* For the core's own calls. Each reading counts as some bytes more. */
#define OWN_BYTES_PER_S (256 * KIB)
#define OWN_BURST (4 * SECOND)
#define READING_COST KIB
/* When a sandbox dies, its connections can close before the news arrives. */
#define DEATH_NOTICE_DELAY (2 * SECOND)

struct agent_call {
    struct link link;
    struct sandbox *sandbox;
    const struct agent_handler *handler;
    void *userdata;

    int fd;
    sd_event_source *source;
    struct buffer input, output;
    struct timer timer, rest;
    uint64_t patience, last_heard, deadline;
    struct failure doom; /* what the timer will report, if it is already known */
    bool paused, closed, is_due, is_spared;
    unsigned callbacks_running;
};

struct question {
    struct agent_call *call;
    agent_callback *callback;
    void *userdata;
};

static void disconnect(struct agent_call *call) {
    call->source = sd_event_source_disable_unref(call->source);
    close_fd(&call->fd);
    buffer_free(&call->output);
}

static void close_call(struct agent_call *call) {
    if (!call->closed) {
        call->closed = true;
        disconnect(call);
        timer_stop(&call->timer);
        timer_stop(&call->rest);
        list_remove(&call->link);
        call->sandbox->call_count--;
    }
    if (call->callbacks_running == 0) {
        buffer_free(&call->input);
        free(call);
    }
}

void agent_call_close(struct agent_call **call) {
    if (*call)
        close_call(*call);
    *call = NULL;
}

int agent_call_take_socket(struct agent_call **call) {
    (*call)->source = sd_event_source_disable_unref((*call)->source);
    int socket = take_fd(&(*call)->fd);
    agent_call_close(call);
    return socket;
}

static void fail_call(struct agent_call *call, const struct failure *failure) {
    call->callbacks_running++;
    close_call(call);
    call->handler->failed(call->userdata, failure);
    call->callbacks_running--;
    close_call(call);
}

static void fail_with(struct agent_call *call, int error, const char *text) {
    struct failure failure;
    fail(&failure, error, "%s", text);
    fail_call(call, &failure);
}

static void on_timer(struct timer *timer);

/* Its owner goes on hearing heartbeats, by which it finds out whether its client is still there. */
static void wait_for_resume(struct agent_call *call) {
    timer_start(&call->timer, AGENT_HEARTBEAT_MS * MILLISECOND, on_timer);
    call->callbacks_running++;
    call->handler->frame(call->userdata, &(struct frame){.kind = FRAME_HEARTBEAT});
    call->callbacks_running--;
    if (call->closed)
        close_call(call);
}

static void on_timer(struct timer *timer) {
    struct agent_call *call = CONTAINER_OF(timer, struct agent_call, timer);
    uint64_t now = monotonic_now();
    uint64_t due = MIN((call->paused ? now : call->last_heard) + call->patience, call->deadline);
    if (call->doom.error)
        fail_call(call, &call->doom);
    else if (call->sandbox->paused_since || call->sandbox->starved_since ||
             call->sandbox->is_being_packed)
        wait_for_resume(call);
    else if (now >= due)
        fail_with(call, -ETIMEDOUT, "the guest has stopped answering");
    else
        timer_start(timer, due - now, on_timer);
}

static void doom(struct agent_call *call, uint64_t delay, int error, const char *text) {
    disconnect(call);
    fail(&call->doom, error, "%s", text);
    timer_start(&call->timer, delay, on_timer);
}

static void update_events(struct agent_call *call) {
    if (!call->source)
        return;
    uint32_t events = (call->paused || timer_is_running(&call->rest) ? 0 : EPOLLIN) |
                      (call->output.size > 0 ? EPOLLOUT : 0);
    sd_event_source_set_io_events(call->source, events);
    /* Or a hang-up would be reported without end. */
    sd_event_source_set_enabled(call->source, events ? SD_EVENT_ON : SD_EVENT_OFF);
}

static void on_refusal(struct agent_call *call, const struct frame *frame) {
    AUTO_JSON json_t *refusal = frame_json(frame);
    fail_with(call, -(int)(json_get_integer(refusal, "errno") & UINT8_MAX),
              json_get_string(refusal, "detail") ?: "the guest refused");
}

static void on_rested(struct timer *timer) {
    update_events(CONTAINER_OF(timer, struct agent_call, rest));
}

static void read_frames(struct agent_call *call) {
    bool is_own = call->handler->is_own;
    struct bucket *ration = &call->sandbox->unasked_bytes;
    uint64_t wait = is_own ? bucket_wait(ration, monotonic_now(), OWN_BURST) : 0;
    if (wait > 0) {
        timer_start(&call->rest, wait, on_rested);
        return;
    }
    ssize_t count = buffer_read(&call->input, call->fd, READ_BYTES);
    if (is_own)
        bucket_take(ration, monotonic_now(), MAX(count, 0) + READING_COST, OWN_BYTES_PER_S);
    if (count <= 0 && count != -EAGAIN) {
        doom(call, DEATH_NOTICE_DELAY, -ETIMEDOUT, "the guest hung up before it had answered");
        return;
    }

    size_t most = is_own                      ? AGENT_REPORT_MAX
                  : call->handler->has_events ? AGENT_EVENT_MAX
                                              : AGENT_REPLY_MAX;
    struct frame frame;
    for (int result; !call->closed && (result = frame_take(&call->input, most, &frame));) {
        call->last_heard = monotonic_now();
        call->is_due &= result > 0 && frame.kind == FRAME_HEARTBEAT;
        if (result > 0 && frame.kind == FRAME_REFUSAL)
            on_refusal(call, &frame);
        else if ((result < 0 || !call->handler->frame(call->userdata, &frame)) && !call->closed)
            fail_with(call, -EPROTO, "the guest's agent broke the protocol");
    }
    /* A quiet stream should cost little memory. */
    if (call->input.size == 0 && count < (ssize_t)READ_BYTES / 2)
        buffer_free(&call->input);
}

static void write_output(struct agent_call *call) {
    /* If the agent has hung up, its reason may still be there to read. */
    if (buffer_write(&call->output, call->fd) < 0)
        buffer_consume(&call->output, call->output.size);
    if (call->output.size > 0)
        return;
    buffer_free(&call->output);
    if (call->handler->drained)
        call->handler->drained(call->userdata);
}

static int on_socket(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    struct agent_call *call = userdata;
    call->callbacks_running++;
    if (call->output.size > 0 && (events & ~EPOLLIN))
        write_output(call);
    if (call->source && !call->paused && (events & ~EPOLLOUT))
        read_frames(call);
    call->callbacks_running--;

    if (call->closed)
        close_call(call);
    else
        update_events(call);
    return 0;
}

static void connect_to_agent(struct agent_call *call) {
    int result = call->fd = folder_connect(call->sandbox->id, AGENT_SOCKET, SOCK_STREAM);
    if (result >= 0)
        result =
            sd_event_add_io(loop(), &call->source, call->fd, EPOLLIN | EPOLLOUT, on_socket, call);
    if (result == -ECONNREFUSED || result == -EAGAIN)
        doom(call, DEATH_NOTICE_DELAY, -ETIMEDOUT, "the guest takes no connection");
    else if (result < 0)
        doom(call, 0, result, strerror(-result));
}

struct agent_call *agent_call_open(struct sandbox *sandbox, json_t *request,
                                   const struct agent_handler *handler, void *userdata) {
    static struct sandbox none = {.calls = LIST_INITIALIZER(none.calls),

                                  .is_dead = true,
                                  .takes_no_calls = true,
                                  .last_words = SANDBOX_STORED};
    sandbox = sandbox ?: &none;
    struct agent_call *call = NEW(struct agent_call);
    *call = (struct agent_call){.sandbox = sandbox,
                                .handler = handler,
                                .userdata = userdata,
                                .fd = -1,
                                .is_due = true,
                                .last_heard = monotonic_now(),
                                .deadline = UINT64_MAX};
    list_append(&sandbox->calls, &call->link);
    buffer_printf(&call->output, "%s", sandbox->backend ? sandbox->backend->greeting : "");
    frame_append_json(&call->output, FRAME_REQUEST, request);
    json_decref(request);
    agent_call_set_patience(call, isolation_settings()->answer_timeout_s * SECOND);

    if (++sandbox->call_count > AGENT_CALLS_MAX && !handler->is_own)
        doom(call, 0, -EMLINK, "this session has too many requests open at once");
    else if (sandbox->takes_no_calls && !handler->is_own)
        doom(call, 0, -ECANCELED, "the session takes no request now");
    else if (sandbox->is_dead)
        doom(call, 0, -ESHUTDOWN, sandbox->last_words);
    else
        connect_to_agent(call);
    return call;
}

void agent_call_set_patience(struct agent_call *call, uint64_t patience) {
    call->patience = patience;
    if (!call->doom.error)
        timer_start(&call->timer, patience, on_timer);
}

void agent_call_set_time_limit(struct agent_call *call, uint64_t limit) {
    call->deadline = monotonic_now() + limit;
    if (limit < call->patience)
        agent_call_set_patience(call, limit);
}

void agent_call_send(struct agent_call *call, const char *data, size_t size) {
    if (call->source)
        frame_append_data(&call->output, data, size);
    update_events(call);
}

void agent_call_send_end(struct agent_call *call) {
    call->is_due = true;
    if (call->source)
        frame_append(&call->output, &(struct frame){.kind = FRAME_END});
    update_events(call);
}

size_t agent_call_backlog(const struct agent_call *call) {
    return call->output.size;
}

void agent_call_pause(struct agent_call *call, bool paused) {
    if (call->paused == paused)
        return;
    call->paused = paused;
    call->last_heard = monotonic_now();
    update_events(call);
}

void agent_calls_postpone(struct sandbox *sandbox, uint64_t delay) {
    LIST_FOR_EACH (struct agent_call, call, &sandbox->calls, link) {
        call->last_heard = monotonic_now();
        call->deadline += call->deadline == UINT64_MAX ? 0 : delay;
    }
}

bool agent_calls_are_due(const struct sandbox *sandbox) {
    LIST_FOR_EACH (struct agent_call, call, &sandbox->calls, link)
        if (call->is_due && !call->handler->is_own)
            return true;
    return false;
}

/* A callback may close any other call, so the search begins again after each. */
static struct agent_call *next_to_interrupt(const struct sandbox *sandbox) {
    LIST_FOR_EACH (struct agent_call, call, &sandbox->calls, link)
        if (!call->handler->is_own && !call->is_spared && !call->doom.error)
            return call;
    return NULL;
}

bool agent_calls_interrupt(struct sandbox *sandbox, bool spares_streams) {
    bool had_any = false;
    sandbox->takes_no_calls = true;
    LIST_FOR_EACH (struct agent_call, call, &sandbox->calls, link)
        call->is_spared = false;
    for (struct agent_call *call; (call = next_to_interrupt(sandbox)); had_any = true) {
        call->is_spared = spares_streams && call->handler->outlasts_pause &&
                          call->handler->outlasts_pause(call->userdata);
        if (!call->is_spared)
            fail_with(call, -EINTR, "the request was interrupted");
    }
    return had_any;
}

void agent_calls_abort(struct sandbox *sandbox) {
    for (struct agent_call *call; (call = LIST_FIRST(&sandbox->calls, struct agent_call, link));)
        fail_with(call, -ESHUTDOWN, sandbox->last_words);
}

static void answer(struct question *question, json_t *reply, const struct failure *failure) {
    agent_call_close(&question->call);
    question->callback(question->userdata, reply, failure);
    free(question);
}

static bool on_answer(void *userdata, const struct frame *frame) {
    AUTO_JSON json_t *reply = frame->kind == FRAME_REPLY ? frame_json(frame) : NULL;
    if (reply)
        answer(userdata, reply, NULL);
    return reply || frame->kind == FRAME_HEARTBEAT;
}

static void on_no_answer(void *userdata, const struct failure *failure) {
    answer(userdata, NULL, failure);
}

static void ask(struct sandbox *sandbox, json_t *request, const struct agent_handler *handler,
                uint64_t limit, agent_callback *callback, void *userdata) {
    struct question *question = NEW(struct question);
    *question =
        (struct question){agent_call_open(sandbox, request, handler, question), callback, userdata};
    if (limit)
        agent_call_set_patience(question->call, limit);
    agent_call_set_time_limit(question->call, question->call->patience);
}

void agent_ask(struct sandbox *sandbox, json_t *request, uint64_t limit, agent_callback *callback,
               void *userdata) {
    static const struct agent_handler handler = {on_answer, on_no_answer};
    ask(sandbox, request, &handler, limit, callback, userdata);
}

static const struct agent_handler inquirer = {on_answer, on_no_answer, .is_own = true};

void agent_inquire(struct sandbox *sandbox, json_t *request, agent_callback *callback,
                   void *userdata) {
    ask(sandbox, request, &inquirer, 0, callback, userdata);
}

int agent_ask_and_wait(struct sandbox *sandbox, json_t *request, uint64_t limit, json_t **ret_reply,
                       struct failure *failure) {
    return AWAIT(ret_reply, failure, agent_ask, sandbox, request, limit);
}

int agent_inquire_and_wait(struct sandbox *sandbox, json_t *request, uint64_t limit,
                           json_t **ret_reply, struct failure *failure) {
    return AWAIT(ret_reply, failure, ask, sandbox, request, &inquirer, limit);
}
