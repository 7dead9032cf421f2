/* Streamable HTTP: one message in each POST. The server has no token of its own, and acts under
 * each request's. Each connection has a thread. */
#include <microhttpd.h>
#include <netinet/in.h>
#include <semaphore.h>

#include "cli/local.h"
#include "cli/mcp/jobs.h"
#include "cli/mcp/messages.h"
#include "cli/mcp/transports.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/config/values.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/random.h"
#include "lib/text.h"

#define ROUTE "/mcp"
#define CONVERSATION_HEADER "Mcp-Session-Id"
#define REVISION_HEADER "MCP-Protocol-Version"
#define CONNECTIONS_MAX 512U
#define CALLS_MAX 256
#define BODIES_BYTES_MAX (512 * MIB)
#define SILENCE_S 30U
#define PEM_BYTES_MAX MIB
/* A client that has left is noticed only by writing to it. */
#define KEEP_ALIVE_S 1

struct exchange {
    struct job job;
    struct lease lease;
    char *token, *conversation;
    struct buffer body, output;
    bool is_too_large, is_running;
    json_t *response;
    sem_t done;
};

static _Atomic size_t bodies_bytes;

static const char *header(struct MHD_Connection *connection, const char *name) {
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* Takes the reference to `message`, which may be NULL. */
static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, json_t *message) {
    char *text = message ? json_to_string(message) : copy_string(""),
         conversation[HANDLE_CHARS + 1];
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE);
    random_id(conversation, sizeof conversation);
    if (message)
        MHD_add_response_header(response, "Content-Type", "application/json");
    /* It serves only to tell whose request is to be cancelled. */
    if (json_object_get(json_object_get(message, "result"), "protocolVersion"))
        MHD_add_response_header(response, CONVERSATION_HEADER, conversation);
    if (status == 401)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == 405)
        MHD_add_response_header(response, "Allow", "POST");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    json_decref(message);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *why) {
    return reply(connection, status, message_refusal(NULL, INVALID_MESSAGE, why));
}

/* Before any of the body is read. A page in a browser has no business here. */
static enum MHD_Result admit(struct MHD_Connection *connection, const char *path,
                             const char *method, const struct exchange *exchange) {
    if (!equal(path, ROUTE))
        return refuse(connection, 404, "MCP is served at " ROUTE);
    if (header(connection, "Origin"))
        return refuse(connection, 403, "this server takes no request from a web page");
    if (!equal(method, "POST"))
        return refuse(connection, 405, "this server takes only POST");
    if (!*exchange->token)
        return refuse(connection, 401, "send a tenant's token as \"Authorization: Bearer TOKEN\"");
    struct client client = {0};
    struct failure failure;
    int result = tool_open_client(&exchange->job.call, &client, &failure)
                     ?: client_call(&client, &(struct api_call){"GET", "/v1/tenants?limit=1"}, NULL,
                                    &failure);
    unsigned status = client.status >= 400 ? (unsigned)client.status : 502;
    client_close(&client);
    return result < 0 ? refuse(connection, status, failure.text) : MHD_YES;
}

/* They let a proxy route a request unread, so they must say what the body does. */
static json_t *check_headers(struct MHD_Connection *connection, const json_t *message) {
    const char *told = header(connection, REVISION_HEADER),
               *method = json_get_string(message, "method");
    if (!method || !json_object_get(message, "id") ||
        (!message_revision(message) && (!told || revision_is_earlier(told))))
        return NULL;
    if (!message_revision(message))
        return message_refusal(message, INVALID_PARAMETERS,
                               "\"_meta\" needs the protocol's version");
    bool agrees = equal(told, message_revision(message)) &&
                  equal(header(connection, "Mcp-Method"), method) &&
                  (!equal(method, "tools/call") ||
                   equal(header(connection, "Mcp-Name"),
                         json_get_string(json_object_get(message, "params"), "name")));
    return agrees ? NULL
                  : message_refusal(message, HEADER_MISMATCH,
                                    REVISION_HEADER
                                    ", Mcp-Method and Mcp-Name must agree with the body");
}

/* To an earlier revision, a 404 says that its conversation has ended. */
static unsigned status_for(const json_t *request, const json_t *response) {
    int64_t code = json_get_integer(json_object_get(response, "error"), "code");
    if (!response)
        return 202;
    if (code == UNKNOWN_METHOD)
        return message_revision(request) ? 404 : 200;
    return code == 0 || (code == INVALID_PARAMETERS &&
                         equal(json_get_string(request, "method"), "tools/call"))
               ? 200
               : 400;
}

static void on_done(struct job *job, json_t *response) {
    struct exchange *exchange = CONTAINER_OF(job, struct exchange, job);
    exchange->response = response;
    sem_post(&exchange->done);
}

static void await_output(struct exchange *exchange) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += KEEP_ALIVE_S;
    exchange->is_running = sem_clockwait(&exchange->done, CLOCK_MONOTONIC, &deadline) < 0;
    if (exchange->is_running || !exchange->response) {
        buffer_printf(&exchange->output, ":\n\n");
        return;
    }
    buffer_printf(&exchange->output, "event: message\ndata: ");
    json_append(&exchange->output, exchange->response);
    buffer_printf(&exchange->output, "\n\n");
}

static ssize_t on_room(void *userdata, uint64_t offset, char *room, size_t capacity) {
    struct exchange *exchange = userdata;
    if (exchange->output.size == 0 && !exchange->is_running)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (exchange->output.size == 0)
        await_output(exchange);
    size_t size = MIN(capacity, exchange->output.size);
    memcpy(room, exchange->output.data, size);
    buffer_consume(&exchange->output, size);
    return (ssize_t)size;
}

static enum MHD_Result answer(struct MHD_Connection *connection, struct exchange *exchange) {
    struct job *job = &exchange->job;
    if (exchange->is_too_large)
        return refuse(connection, 413, "a message may have 64 MiB, and all at once 512 MiB");
    job->message = message_parse(exchange->body.data ?: "", exchange->body.size);
    bool calls_tool = false;
    jobs_note(job->message, job->conversation);
    json_t *response = check_headers(connection, job->message)
                           ?: message_answer(job->message, &job->call, &calls_tool);
    if (!calls_tool)
        return reply(connection, status_for(job->message, response), response);
    if (!(exchange->is_running = job_start(job, CALLS_MAX)))
        return reply(connection, 503,
                     message_refusal(job->message, TOO_BUSY, "too many calls are running"));
    struct MHD_Response *stream =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 64 * KIB, on_room, exchange, NULL);
    MHD_add_response_header(stream, "Content-Type", "text/event-stream");
    MHD_add_response_header(stream, "X-Accel-Buffering", "no");
    enum MHD_Result result = MHD_queue_response(connection, 200, stream);
    MHD_destroy_response(stream);
    return result;
}

static struct exchange *exchange_new(struct MHD_Connection *connection,
                                     const struct tool_call *usual) {
    const char *given = header(connection, "Authorization") ?: "",
               *conversation = header(connection, CONVERSATION_HEADER);
    struct exchange *exchange = NEW(struct exchange);
    exchange->token = copy_string(
        strncasecmp(given, "Bearer ", strlen("Bearer ")) == 0 ? given + strlen("Bearer ") : "");
    exchange->conversation =
        conversation ? format_string("%s %s", conversation, exchange->token) : NULL;
    exchange->lease = (struct lease){usual->lease->wanted, .is_per_call = true};
    exchange->job = (struct job){NULL, exchange->conversation, *usual, on_done};
    exchange->job.call.token = exchange->token;
    exchange->job.call.lease = &exchange->lease;
    sem_init(&exchange->done, false, 0);
    return exchange;
}

static enum MHD_Result on_request(void *usual, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **state) {
    struct exchange *exchange = *state;
    if (!exchange)
        return admit(connection, path, method, *state = exchange_new(connection, usual));
    if (*size == 0)
        return answer(connection, exchange);
    exchange->is_too_large |=
        exchange->body.size + *size > MESSAGE_BYTES_MAX || bodies_bytes > BODIES_BYTES_MAX;
    if (!exchange->is_too_large) {
        buffer_append(&exchange->body, data, *size);
        bodies_bytes += *size;
    }
    *size = 0;
    return MHD_YES;
}

/* A client that leaves has cancelled its call. */
static void on_completed(void *unused, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how) {
    AUTO_FREE struct exchange *exchange = *state;
    if (!exchange)
        return;
    exchange->job.call.is_cancelled = true;
    if (exchange->is_running)
        TEMP_FAILURE_RETRY(sem_wait(&exchange->done));
    bodies_bytes -= exchange->body.size;
    buffer_free(&exchange->body);
    buffer_free(&exchange->output);
    json_decref(exchange->job.message);
    json_decref(exchange->response);
    free(exchange->lease.id);
    free(exchange->token);
    free(exchange->conversation);
}

static int read_pem(const char *path, struct buffer *text, struct failure *failure) {
    int result = path ? read_file(path, PEM_BYTES_MAX, text) : 0;
    return result < 0 ? fail_because(failure, result, "cannot read %s", path) : 0;
}

int serve_http(const struct tool_call *usual, const struct listening *listening,
               struct failure *failure) {
    struct sockaddr_storage address = {0};
    AUTO_BUFFER struct buffer certificate = {0}, key = {0};
    if (!parse_address(listening->address, &address))
        return fail(failure, -EINVAL, "--listen must be ADDRESS:PORT, such as 127.0.0.1:7431");
    if (!listening->certificate != !listening->key)
        return fail(failure, -EINVAL, "give both --certificate and --key, or neither");
    if (read_pem(listening->certificate, &certificate, failure) < 0 ||
        read_pem(listening->key, &key, failure) < 0)
        return failure->error;
    if (!getenv("MAYFLY_URL"))
        local_daemon();
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
                     (address.ss_family == AF_INET6 ? MHD_USE_DUAL_STACK : 0) |
                     (key.data ? MHD_USE_TLS : 0);
    if (!MHD_start_daemon(flags, 0, NULL, NULL, on_request, (void *)usual, MHD_OPTION_SOCK_ADDR,
                          &address, MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
                          MHD_OPTION_CONNECTION_TIMEOUT, SILENCE_S, MHD_OPTION_NOTIFY_COMPLETED,
                          on_completed, NULL, key.data ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END,
                          key.data, MHD_OPTION_HTTPS_MEM_CERT, certificate.data, MHD_OPTION_END))
        return fail(failure, -EADDRINUSE, "cannot listen on %s%s", listening->address,
                    key.data ? ", with that certificate and key" : "");
    log_info("serving MCP at http%s://%s" ROUTE, key.data ? "s" : "", listening->address);
    for (;;)
        pause();
}
