#include "core/http/server/server.h"

#include <poll.h>

#include "core/http/server/route.h"
#include "core/http/server/shards.h"
#include "core/http/server/tls.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/random.h"
#include "lib/text.h"
#include "lib/trace.h"

/* For the headers, and then as the buffer for each direction. Only what is used is resident. */
#define CONNECTION_MEMORY (128 * KIB)
/* How long a client may neither send nor read. It does not run while a request waits for us. */
#define STALL_TIMEOUT_S 300
#define DESERTION_CHECK SECOND
#define STREAM_BLOCK (32 * KIB)
#define STREAM_BACKLOG_MAX (256 * KIB)
/* A refusal that comes before the body has been read closes the connection, and a client that is
 * still sending may miss it. So we read on, and drop the body, unless it is larger than this. */
#define DROPPED_BODY_MAX GIB
#define DROPPED_BODY_MAX_UNAUTHORIZED MIB

enum phase {
    READING_HEADERS,
    READING_BODY,
    REPLYING,
};

struct exchange {
    struct request request;
    struct MHD_Connection *connection;
    enum phase phase;
    bool suspended, held;
    uint64_t began, received, received_when_checked, dropped;
    struct timer desertion;

    void (*diverted_to)(struct request *request, json_t *result);
    struct MHD_Response *response;
    struct MHD_UpgradeResponseHandle *upgrade;
    unsigned status;
    uint64_t file_size;
    _Atomic uint64_t *files_total;
    struct buffer stream;
    bool stream_is_full, stream_has_ended, stream_is_whole;
};

static const struct request_handlers *handlers;

static struct exchange *exchange_of(const struct request *request) {
    return CONTAINER_OF(request, struct exchange, request);
}

static enum MHD_Result suspend(struct exchange *exchange) {
    if (!exchange->suspended)
        MHD_suspend_connection(exchange->connection);
    exchange->suspended = true;
    return MHD_YES;
}

static void resume(struct exchange *exchange) {
    if (!exchange->suspended)
        return;
    exchange->suspended = false;
    MHD_resume_connection(exchange->connection);
    shard_wake(exchange->connection);
}

const char *request_header(const struct request *request, const char *name) {
    return MHD_lookup_connection_value(exchange_of(request)->connection, MHD_HEADER_KIND, name);
}

bool request_accepts(const struct request *request, const char *media_type) {
    return strcasestr(request_header(request, "Accept") ?: "", media_type) != NULL;
}

uint64_t request_body_size(const struct request *request) {
    uint64_t size = 0;
    if (request_header(request, "Transfer-Encoding"))
        return SIZE_UNKNOWN;
    parse_number(request_header(request, "Content-Length") ?: "0", 10, &size);
    return size;
}

static int socket_of(const struct request *request) {
    struct MHD_Connection *connection = exchange_of(request)->connection;
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

bool request_client_has_left(const struct request *request) {
    return poll(&(struct pollfd){.fd = socket_of(request), .events = POLLRDHUP}, 1, 0) > 0;
}

bool request_is_from_previews(const struct request *request) {
    return shard_is_for_previews(exchange_of(request)->connection);
}

void request_note_token(struct request *request) {
    if (request->token && !exchange_of(request)->response)
        shard_note_work(exchange_of(request)->connection, true);
}

void request_cut_off(struct request *request) {
    shutdown(socket_of(request), SHUT_RDWR);
}

struct query_visit {
    void (*visit)(void *userdata, const char *name, const char *value);
    void *userdata;
};

static enum MHD_Result visit_argument(void *userdata, enum MHD_ValueKind kind, const char *name,
                                      const char *value) {
    const struct query_visit *query = userdata;
    query->visit(query->userdata, name, value ?: "");
    return MHD_YES;
}

void request_visit_query(struct request *request,
                         void (*visit)(void *userdata, const char *name, const char *value),
                         void *userdata) {
    MHD_get_connection_values(exchange_of(request)->connection, MHD_GET_ARGUMENT_KIND,
                              visit_argument, &(struct query_visit){visit, userdata});
}

struct MHD_Connection *request_connection(const struct request *request) {
    return exchange_of(request)->connection;
}

static enum MHD_Result collect_header(void *headers, enum MHD_ValueKind kind, const char *name,
                                      const char *value) {
    AUTO_FREE char *folded = lower_case(copy_string(name));
    json_object_set_new(headers, folded, json_repaired_string(value ?: ""));
    return MHD_YES;
}

json_t *request_headers_after(const struct request *request, const char *prefix) {
    AUTO_JSON json_t *all = json_object();
    MHD_get_connection_values(request_connection(request), MHD_HEADER_KIND, collect_header, all);
    json_t *found = json_object(), *value;
    const char *name;
    json_object_foreach (all, name, value)
        if (after_prefix(name, prefix))
            json_object_set(found, name + strlen(prefix), value);
    return found;
}

void request_hook(struct request *request, const struct request_hooks *hooks, void *state) {
    static const struct request_hooks none = {0};
    if (request->hooks && request->hooks->closed)
        request->hooks->closed(request);
    request->hooks = hooks ?: &none;
    request->state = state;
}

void request_hold(struct request *request, bool held) {
    struct exchange *exchange = exchange_of(request);
    exchange->held = held;
    if (!held && exchange->phase != REPLYING)
        resume(exchange);
}

bool request_is_answered(const struct request *request) {
    return exchange_of(request)->status != 0;
}

void reply_header(struct request *request, const char *name, const char *value) {
    if (exchange_of(request)->response)
        MHD_add_response_header(exchange_of(request)->response, name, value);
}

void request_divert(struct request *request,
                    void (*then)(struct request *request, json_t *result)) {
    exchange_of(request)->diverted_to = then;
}

static bool divert(struct request *request, json_t *result) {
    void (*then)(struct request *, json_t *) = exchange_of(request)->diverted_to;
    request_divert(request, NULL);
    if (then)
        then(request, result);
    return then != NULL;
}

static void reply(struct request *request, unsigned status, const char *type,
                  struct MHD_Response *response) {
    struct exchange *exchange = exchange_of(request);
    if (!response || exchange->status)
        abort();
    exchange->response = response;
    exchange->status = status;
    reply_header(request, "X-Request-Id", request->id);
    if (type) {
        reply_header(request, "Content-Type", type);
        reply_header(request, "X-Content-Type-Options", "nosniff");
    }
    resume(exchange);
}

void reply_buffer(struct request *request, unsigned status, const char *type, struct buffer *body) {
    reply(request, status, type,
          MHD_create_response_from_buffer_with_free_callback_cls(body->size, body->data, free,
                                                                 body->storage));
    *body = (struct buffer){0};
}

void reply_constant(struct request *request, unsigned status, const char *type,
                    const struct buffer *body) {
    reply(request, status, type,
          MHD_create_response_from_buffer(body->size, body->data, MHD_RESPMEM_PERSISTENT));
}

void reply_empty(struct request *request, unsigned status) {
    if (!divert(request, NULL))
        reply_buffer(request, status, NULL, &(struct buffer){0});
}

void reply_json_as(struct request *request, unsigned status, const char *type, json_t *body) {
    struct buffer text = {0};
    json_append(&text, body);
    buffer_append(&text, "\n", 1);
    json_decref(body);
    reply_buffer(request, status, type, &text);
}

void reply_json(struct request *request, unsigned status, json_t *body) {
    if (divert(request, body))
        json_decref(body);
    else
        reply_json_as(request, status, "application/json", body);
}

void reply_file(struct request *request, unsigned status, const char *type, int fd, uint64_t size,
                _Atomic uint64_t *total) {
    exchange_of(request)->file_size = size;
    exchange_of(request)->files_total = total;
    reply(request, status, type, MHD_create_response_from_fd64(size, fd));
}

static ssize_t read_stream(void *userdata, uint64_t position, char *room, size_t capacity) {
    struct exchange *exchange = userdata;
    struct buffer *stream = &exchange->stream;
    if (stream->size == 0) {
        buffer_free(stream);
        if (exchange->stream_has_ended)
            return exchange->stream_is_whole ? MHD_CONTENT_READER_END_OF_STREAM
                                             : MHD_CONTENT_READER_END_WITH_ERROR;
        suspend(exchange);
        return 0;
    }

    size_t size = MIN(capacity, stream->size);
    memcpy(room, stream->data, size);
    buffer_consume(stream, size);
    if (exchange->stream_is_full && stream->size < STREAM_BACKLOG_MAX / 2) {
        exchange->stream_is_full = false;
        if (exchange->request.hooks->drained)
            exchange->request.hooks->drained(&exchange->request);
    }
    return (ssize_t)size;
}

void reply_stream(struct request *request, unsigned status, const char *type, uint64_t size) {
    reply(request, status, type,
          MHD_create_response_from_callback(size, STREAM_BLOCK, read_stream, exchange_of(request),
                                            NULL));
}

void reply_events(struct request *request, const char *type) {
    reply_stream(request, MHD_HTTP_OK, type, SIZE_UNKNOWN);
    reply_header(request, "Cache-Control", "no-cache, no-transform");
    reply_header(request, "X-Accel-Buffering", "no");
}

static void on_upgraded(void *userdata, struct MHD_Connection *connection, void *context,
                        const char *early, size_t size, MHD_socket socket,
                        struct MHD_UpgradeResponseHandle *upgrade) {
    struct exchange *exchange = userdata;
    exchange->upgrade = upgrade;
    exchange->request.hooks->upgraded(&exchange->request, socket, early, size);
}

void reply_upgrade(struct request *request, const char *protocol) {
    reply(request, MHD_HTTP_SWITCHING_PROTOCOLS, NULL,
          MHD_create_response_for_upgrade(on_upgraded, exchange_of(request)));
    reply_header(request, "Upgrade", protocol);
}

void request_end_upgrade(struct request *request) {
    MHD_upgrade_action(exchange_of(request)->upgrade, MHD_UPGRADE_ACTION_CLOSE);
    shard_wake(exchange_of(request)->connection);
}

bool stream_write(struct request *request, const void *data, size_t size) {
    struct exchange *exchange = exchange_of(request);
    buffer_append(&exchange->stream, data, size);
    resume(exchange);
    exchange->stream_is_full |= exchange->stream.size >= STREAM_BACKLOG_MAX;
    return !exchange->stream_is_full;
}

void stream_end(struct request *request, bool is_whole) {
    struct exchange *exchange = exchange_of(request);
    exchange->stream_has_ended = true;
    exchange->stream_is_whole = is_whole;
    resume(exchange);
}

static enum MHD_Result send_reply(struct exchange *exchange) {
    exchange->phase = REPLYING;
    return MHD_queue_response(exchange->connection, exchange->status, exchange->response);
}

static uint64_t droppable_bytes(const struct exchange *exchange) {
    return exchange->status == MHD_HTTP_UNAUTHORIZED ? DROPPED_BODY_MAX_UNAUTHORIZED
                                                     : DROPPED_BODY_MAX;
}

/* The library misses a close that arrives together with the last bytes of a body that was cut
 * short, and would wait out its timeout. */
static void check_desertion(struct timer *timer) {
    struct exchange *exchange = CONTAINER_OF(timer, struct exchange, desertion);
    if (exchange->phase == REPLYING)
        return;
    /* A client may shut its half once it has sent all, so a whole period must pass in vain. */
    bool has_waited = !exchange->suspended && exchange->received == exchange->received_when_checked;
    exchange->received_when_checked = exchange->suspended ? SIZE_UNKNOWN : exchange->received;
    if (!has_waited)
        timer_start(timer, DESERTION_CHECK, check_desertion);
    else if (request_client_has_left(&exchange->request))
        request_cut_off(&exchange->request);
}

/* If the connection is suspended here, the library calls again for the same headers. */
static enum MHD_Result after_headers(struct exchange *exchange) {
    const struct request *request = &exchange->request;
    if (exchange->response) {
        uint64_t size = request_body_size(request);
        if (request_header(request, "Expect") ||
            (size != SIZE_UNKNOWN && size > droppable_bytes(exchange)))
            return send_reply(exchange);
    } else if (exchange->held) {
        timer_start(&exchange->desertion, DESERTION_CHECK, check_desertion);
        return suspend(exchange);
    }
    exchange->phase = READING_BODY;
    return MHD_YES;
}

/* No reply can be sent in the middle of a body. */
static enum MHD_Result take_body(struct exchange *exchange, const char *data, size_t *size) {
    if (exchange->response)
        exchange->dropped += *size;
    else if (exchange->held)
        return suspend(exchange);
    else if (exchange->request.hooks->body)
        exchange->request.hooks->body(&exchange->request, data, *size);
    exchange->received += *size;
    if (exchange->received < request_body_size(&exchange->request))
        timer_start(&exchange->desertion, DESERTION_CHECK, check_desertion);
    *size = 0;
    return exchange->dropped > droppable_bytes(exchange) ? MHD_NO : MHD_YES;
}

static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **context) {
    struct exchange *exchange = *context;
    if (!exchange) {
        *context = exchange = NEW(struct exchange);
        exchange->connection = connection;
        exchange->began = monotonic_now();
        exchange->request.method = method;
        exchange->request.path = path;
        random_id(exchange->request.id, sizeof exchange->request.id);
        request_hook(&exchange->request, NULL, NULL);
        handlers->begin(&exchange->request, path);
        request_note_token(&exchange->request);
    }

    if (exchange->phase == READING_HEADERS)
        return after_headers(exchange);
    if (*size > 0)
        return take_body(exchange, data, size);
    if (exchange->phase == READING_BODY) {
        exchange->phase = REPLYING;
        if (!exchange->response && exchange->request.hooks->body_end)
            exchange->request.hooks->body_end(&exchange->request);
    }
    return exchange->response ? send_reply(exchange) : suspend(exchange);
}

/* The route's pattern, never the path, which can hold a caller's file names. */
static void log_request(const struct exchange *exchange, bool completed) {
    const struct request *request = &exchange->request;
    if (request->route && request->route->access == ACCESS_PUBLIC)
        return;
    log_info("request %s: %s %s%s%s: %u%s in %lu ms%s%s", request->id,
             request->route ? request->route->method : "no",
             request->route ? request->route->pattern : "route", request->session ? " on " : "",
             request->session ? request->session->id : "", exchange->status,
             completed ? "" : ", cut short,", (monotonic_now() - exchange->began) / MILLISECOND,
             request->trace ? ", trace " : "", request->trace ? request->trace->id : "");
}

static void on_request_end(void *unused, struct MHD_Connection *connection, void **context,
                           enum MHD_RequestTerminationCode code) {
    struct exchange *exchange = *context;
    if (!exchange)
        return;
    struct request *request = &exchange->request;
    log_request(exchange, code == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    request_hook(request, NULL, NULL);
    if (request->token)
        shard_note_work(connection, false);
    handlers->end(request, exchange->status, code == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    for (size_t i = 0; i < ROUTE_PARAMETERS_MAX; i++)
        free(request->parameters[i]);
    json_decref(request->query);
    json_decref(request->body);
    json_decref(request->notes);
    trace_unref(request->trace);
    if (exchange->response)
        MHD_destroy_response(exchange->response);
    if (exchange->files_total)
        *exchange->files_total -= exchange->file_size;
    timer_stop(&exchange->desertion);
    buffer_free(&exchange->stream);
    free(exchange);
    *context = NULL;
}

/* The library's own decoding would turn %2F into a separator, and cut the path at %00. */
static size_t keep_escapes(void *unused, struct MHD_Connection *connection, char *text) {
    return strlen(text);
}

static struct MHD_Daemon *make_daemon(const struct MHD_OptionItem *options, bool is_local) {
    bool uses_tls = tls_is_on() && !is_local;
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_CERT_CALLBACK, 0, tls_give_certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (char *)TLS_PRIORITIES},
        {MHD_OPTION_END},
    };
    return MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                                MHD_ALLOW_UPGRADE | (uses_tls ? MHD_USE_TLS : 0),
                            0, NULL, NULL, on_request, NULL, MHD_OPTION_CONNECTION_TIMEOUT,
                            STALL_TIMEOUT_S, MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
                            MHD_OPTION_NOTIFY_COMPLETED, on_request_end, NULL,
                            MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
                            MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1, MHD_OPTION_ARRAY, options,
                            MHD_OPTION_ARRAY, uses_tls ? tls : &tls[2], MHD_OPTION_END);
}

int server_start(int listener, unsigned max_connections, const struct request_handlers *given,
                 struct failure *failure) {
    handlers = given;
    return shards_start(listener, max_connections, make_daemon, failure);
}

void request_note(struct request *request, const char *name, json_t *value) {
    request->notes = request->notes ?: json_object();
    json_object_set_new(request->notes, name, value);
}
