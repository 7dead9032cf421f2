#include "guest-agent/connection.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"

#define HEARTBEAT (AGENT_HEARTBEAT_MS * MILLISECOND)

static struct link connections = LIST_INITIALIZER(connections);
static request_handler *handle_request;
static bool are_held;

void connection_converse(struct connection *connection, const struct conversation *conversation,
                         void *state) {
    if (connection->conversation && connection->conversation->end)
        connection->conversation->end(connection);
    connection->conversation = conversation;
    connection->state = state;
}

void connection_reply(struct connection *connection, json_t *reply) {
    frame_append_json(&connection->output, FRAME_REPLY, reply);
    json_decref(reply);
}

void connection_succeed(struct connection *connection, json_t *reply) {
    connection_reply(connection, reply);
    connection->finished = true;
}

void refusal_append(struct buffer *buffer, const struct failure *failure) {
    AUTO_JSON json_t *refusal = json_pack("{s:i, s:o}", "errno", -failure->error, "detail",
                                          json_repaired_string(failure->text));
    frame_append_json(buffer, FRAME_REFUSAL, refusal);
}

void connection_refuse(struct connection *connection, const struct failure *failure) {
    refusal_append(&connection->output, failure);
    connection->finished = true;
}

static void receive(struct connection *connection, const struct frame *frame) {
    if (connection->conversation) {
        if (connection->conversation->receive)
            connection->conversation->receive(connection, frame);
        return;
    }
    AUTO_JSON json_t *request = frame->kind == FRAME_REQUEST ? frame_json(frame) : NULL;
    if (request)
        handle_request(connection, request);
    else
        connection->broken = true;
}

static bool is_held(const struct connection *connection) {
    return connection->deferred || (are_held && connection->conversation);
}

static void take_frames(struct connection *connection) {
    while (!connection->broken && !connection->finished && !is_held(connection)) {
        struct frame frame;
        int result = frame_take(&connection->input, AGENT_REQUEST_MAX, &frame);
        connection->broken = result < 0;
        if (result <= 0)
            break;
        receive(connection, &frame);
    }
}

void connections_hold(bool held) {
    are_held = held;
    LIST_FOR_EACH (struct connection, connection, &connections, link) {
        if (held || connection->broken)
            continue;
        AUTO_JSON json_t *request = connection->deferred;
        connection->deferred = NULL;
        if (request)
            handle_request(connection, request);
        if (connection->conversation)
            take_frames(connection);
    }
}

static void on_events(struct watch *watch, uint32_t events) {
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    if (!(events & EPOLLIN)) {
        connection->broken |= (events & (EPOLLHUP | EPOLLRDHUP | EPOLLERR)) != 0;
        return;
    }

    ssize_t count = buffer_read(&connection->input, watch->fd, AGENT_DATA_MAX);
    connection->broken |= count <= 0 && count != -EAGAIN;
    take_frames(connection);
}

void connection_add(int fd) {
    struct connection *connection = NEW(struct connection);
    connection->watch = (struct watch){.fd = fd, .ready = on_events};
    connection->last_spoke = monotonic_now();
    list_append(&connections, &connection->link);
}

void connections_serve(request_handler *handler) {
    handle_request = handler;
}

/* Quiet connections share their moments, so that many wake the guest no more often than two. */
static uint64_t heartbeat_due(const struct connection *connection) {
    return (connection->last_spoke + HEARTBEAT) / (HEARTBEAT / 2) * (HEARTBEAT / 2);
}

/* Writes until the socket is full, or the conversation has no more to say. */
static void speak(struct connection *connection, uint64_t now) {
    if (connection->output.size == 0 && now >= heartbeat_due(connection))
        frame_append(&connection->output, &(struct frame){.kind = FRAME_HEARTBEAT});
    do {
        if (!connection->finished && !are_held && connection->conversation &&
            connection->conversation->advance)
            connection->conversation->advance(connection);
        if (connection->output.size == 0)
            return;
        connection->last_spoke = now;
        connection->broken = buffer_write(&connection->output, connection->watch.fd) < 0;
    } while (!connection->broken && connection->output.size == 0);
}

static void close_connection(struct connection *connection) {
    connection_converse(connection, NULL, NULL);
    watch_close(&connection->watch);
    list_remove(&connection->link);
    json_decref(connection->deferred);
    buffer_free(&connection->input);
    buffer_free(&connection->output);
    free(connection);
}

uint64_t connections_advance(void) {
    uint64_t now = monotonic_now(), next = UINT64_MAX;
    LIST_FOR_EACH (struct connection, connection, &connections, link) {
        if (!connection->broken)
            speak(connection, now);

        bool has_output = connection->output.size > 0;
        bool listens = !connection->paused && !connection->finished && !is_held(connection);
        uint32_t events = EPOLLRDHUP | (listens ? EPOLLIN : 0) | (has_output ? EPOLLOUT : 0);
        if (connection->broken || (connection->finished && !has_output) ||
            watch_set(&connection->watch, events) < 0)
            close_connection(connection);
        else if (!has_output)
            next = MIN(next, MIN(heartbeat_due(connection),
                                 (are_held ? 0 : connection->wake_at) ?: UINT64_MAX));
    }
    return next;
}
