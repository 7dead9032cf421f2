#include "guest-agent/exec/operations.h"

#include <errno.h>
#include <stdlib.h>

#include "guest-agent/code/contexts.h"
#include "guest-agent/exec/process.h"
#include "lib/allocate.h"
#include "lib/clock.h"

#define QUEUED_INPUT_MAX (256 * KIB)
#define EXITS_AT_ONCE 256

struct attachment {
    struct exec *exec;
    struct history_reader reader;
    uint64_t last_wanted; /* fixed once the wait is over */
};

struct pending_start {
    json_t *request;
    struct buffer input;
};

struct input_request {
    struct exec *exec;
    bool close;
};

static void refuse(struct connection *connection, int error, const char *detail) {
    struct failure failure;
    fail(&failure, error, "%s", detail);
    connection_refuse(connection, &failure);
}

static struct exec *find_or_refuse(struct connection *connection, const json_t *request) {
    struct exec *exec = exec_find(json_get_string(request, "id"));
    if (!exec)
        refuse(connection, -ENOENT, "this session has no such exec");
    return exec;
}

static void send_events(struct connection *connection) {
    struct attachment *attachment = connection->state;
    struct history *history = &attachment->exec->history;
    bool wait_is_over = connection->wake_at && monotonic_now() >= connection->wake_at;
    if (exec_has_exited(attachment->exec) || (wait_is_over && !attachment->last_wanted))
        attachment->last_wanted = history->last_sequence;

    while (connection->output.size < AGENT_DATA_MAX) {
        if (attachment->last_wanted && attachment->reader.position >= attachment->last_wanted) {
            frame_append(&connection->output, &(struct frame){.kind = FRAME_END});
            connection->finished = true;
            return;
        }
        if (!history_read(history, &attachment->reader, &connection->output))
            return;
    }
}

static void end_attachment(struct connection *connection) {
    struct attachment *attachment = connection->state;
    history_detach(&attachment->reader);
    attachment->exec->users--;
    free(attachment);
}

static void attach(struct connection *connection, struct exec *exec, const json_t *request) {
    static const struct conversation conversation = {.advance = send_events, .end = end_attachment};
    struct attachment *attachment = NEW(struct attachment);
    attachment->exec = exec;
    exec->users++;
    exec_collect_later_output(exec);
    history_attach(&exec->history, &attachment->reader, json_get_integer(request, "after"));
    if (json_object_get(request, "wait_ms"))
        connection->wake_at = monotonic_now() + json_get_integer(request, "wait_ms") * MILLISECOND;
    connection_reply(connection, json_object());
    connection_converse(connection, &conversation, attachment);
}

void operation_attach(struct connection *connection, json_t *request) {
    struct exec *exec = find_or_refuse(connection, request);
    if (exec)
        attach(connection, exec, request);
}

/* The command starts only once its first input is whole, so a request cut short starts nothing. */
static void collect_input(struct connection *connection, const struct frame *frame) {
    struct pending_start *pending = connection->state;
    if (frame->kind != FRAME_END) {
        buffer_append(&pending->input, frame->data, frame->size);
        return;
    }

    struct failure failure;
    json_t *request = pending->request;
    struct exec *exec =
        json_get_bool(request, "pinned") ? exec_find(json_get_string(request, "id")) : NULL;
    if (!exec)
        exec = exec_start(json_object_get(request, "code") ? &cell_runner : &process_runner,
                          request, &pending->input, &failure);
    if (!exec)
        connection_refuse(connection, &failure);
    else if (json_get_bool(request, "background"))
        connection_succeed(connection, json_pack("{s:i}", "start_error", exec->start_error));
    else
        attach(connection, exec, request);
}

static void end_pending_start(struct connection *connection) {
    struct pending_start *pending = connection->state;
    json_decref(pending->request);
    buffer_free(&pending->input);
    free(pending);
}

void operation_exec(struct connection *connection, json_t *request) {
    static const struct conversation conversation = {.receive = collect_input,
                                                     .end = end_pending_start};
    struct pending_start *pending = NEW(struct pending_start);
    pending->request = json_incref(request);
    connection_converse(connection, &conversation, pending);
}

static void refuse_closed_input(struct connection *connection) {
    refuse(connection, -EBUSY,
           "the exec's input is closed: it has ended, or was started without \"stdin_open\"");
}

static void feed_input(struct connection *connection, const struct frame *frame) {
    const struct input_request *sender = connection->state;
    struct input_pipe *input = &sender->exec->input;
    if (frame->kind == FRAME_END) {
        input->closing |= sender->close;
        connection_succeed(connection, json_object());
    } else if (input->closing) {
        refuse_closed_input(connection);
    } else {
        buffer_append(&input->queued, frame->data, frame->size);
    }
}

static void throttle_input(struct connection *connection) {
    const struct input_request *sender = connection->state;
    connection->paused = sender->exec->input.queued.size >= QUEUED_INPUT_MAX;
}

static void end_feed(struct connection *connection) {
    struct input_request *sender = connection->state;
    sender->exec->users--;
    free(sender);
}

void operation_input(struct connection *connection, json_t *request) {
    static const struct conversation conversation = {feed_input, throttle_input, end_feed};
    struct exec *exec = find_or_refuse(connection, request);
    if (!exec)
        return;
    struct input_request *sender = NEW(struct input_request);
    *sender = (struct input_request){exec, json_get_bool(request, "close")};
    exec->users++;
    connection_reply(connection, json_object());
    connection_converse(connection, &conversation, sender);
}

void operation_signal(struct connection *connection, json_t *request) {
    struct exec *exec = find_or_refuse(connection, request);
    if (!exec)
        return;
    if (exec->phase != EXEC_RUNNING) {
        refuse(connection, -EBUSY, "the exec has ended");
        return;
    }
    exec->runner->signal(exec, (int)json_get_integer(request, "signal"));
    connection_succeed(connection, json_object());
}

void operation_resize(struct connection *connection, json_t *request) {
    struct exec *exec = find_or_refuse(connection, request);
    if (!exec)
        return;
    if (exec->phase != EXEC_RUNNING || !exec->runner->resize ||
        exec->runner->resize(exec, request) < 0)
        refuse(connection, -EBUSY, "the exec has ended, or was started without \"pty\"");
    else
        connection_succeed(connection, json_object());
}

void operation_list_execs(struct connection *connection, json_t *request) {
    uint64_t after = json_get_integer(request, "after");
    size_t limit = json_get_integer(request, "limit");
    json_t *items = json_array();
    LIST_FOR_EACH (struct exec, exec, execs_all(), link) {
        if (exec->number <= after || json_array_size(items) >= limit)
            continue;
        json_array_append_new(
            items,
            json_pack("{s:s, s:I, s:i, s:b, s:I, s:O, s:o*}", "id", exec->id, "number",
                      (json_int_t)exec->number, "pid", exec->pid, "background", exec->background,
                      "started_us", (json_int_t)exec->started_wall, "command", exec->summary,
                      "exit_code", exec_has_exited(exec) ? json_integer(exec_code(exec)) : NULL));
    }
    connection_succeed(connection, json_pack("{s:o}", "items", items));
}

void operation_activity(struct connection *connection, json_t *request) {
    uint64_t last = execs_last_active();
    uint64_t idle = last ? (monotonic_now() - last) / MILLISECOND : INT32_MAX;
    connection_succeed(connection, json_pack("{s:I}", "idle_ms", (json_int_t)idle));
}

/* The ids are an object's keys, so that a turn costs one pass over the execs. */
static void report_exits(struct connection *connection) {
    json_t *ids = connection->state;
    AUTO_JSON json_t *exits = json_copy(ids);
    LIST_FOR_EACH (struct exec, exec, execs_all(), link) {
        if (!exec_has_exited(exec))
            json_object_del(exits, exec->id);
        else if (json_object_get(ids, exec->id))
            json_object_set_new(exits, exec->id, exec_describe_exit(exec));
    }
    while (json_object_size(exits) > EXITS_AT_ONCE)
        json_object_del(exits, json_object_iter_key(json_object_iter(exits)));
    if (json_object_size(exits) > 0)
        connection_succeed(connection, json_pack("{s:O}", "exits", exits));
}

static void forget_ids(struct connection *connection) {
    json_decref(connection->state);
}

void operation_exits(struct connection *connection, json_t *request) {
    static const struct conversation conversation = {.advance = report_exits, .end = forget_ids};
    const json_t *list = json_object_get(request, "ids");
    json_t *ids = json_object();
    for (size_t i = 0; i < json_array_size(list); i++)
        json_object_set_new(ids, json_string_value(json_array_get(list, i)), json_null());
    connection_converse(connection, &conversation, ids);
}

void operation_limits(struct connection *connection, json_t *request) {
    connection_succeed(connection, json_pack("{s:I}", "hits", (json_int_t)trees_limit_hits()));
}
