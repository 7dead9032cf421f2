#include "services/preview/visit.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "lib/allocate.h"
#include "lib/clock.h"
#include "lib/json.h"
#include "services/preview/settings.h"

#define READ_BYTES (32 * KIB)
#define BACKLOG_MAX (64 * KIB)
#define KEEP_ALIVE_S 60
/* For a whole head; and for a visitor to read the last of a reply. */
#define HEAD_PATIENCE MINUTE
#define LEAVE_PATIENCE (5 * SECOND)
/* For a session to resume; and then for any byte to move. */
#define CORE_PATIENCE (10 * MINUTE)
#define SILENCE_PATIENCE HOUR

static visit_stage await_head, await_socket, await_tunnel, carry, carry_upgraded, take_leave;

static bool enter(struct visit *visit, visit_stage *stage, uint64_t patience) {
    visit->stage = stage;
    visit->deadline = monotonic_now() + patience;
    return visit->has_more = true;
}

static bool finish(struct visit *visit) {
    return visit->is_over = true;
}

static void on_side(struct watch *watch, uint32_t events) {
    struct visit *visit = CONTAINER_OF(watch, struct side, watch)->owner;
    visit->has_more = true;
}

static void open_side(struct visit *visit, struct side *side, int socket) {
    *side = (struct side){{.fd = socket, .ready = on_side}, visit};
    visit->is_over |= watch_set(&side->watch, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET) < 0;
}

static void close_side(struct side *side) {
    SSL_free(side->tls);
    watch_close(&side->watch);
    buffer_free(&side->input);
    buffer_free(&side->output);
    *side = (struct side){.watch.fd = -1};
}

static bool side_read(struct side *side) {
    return side->input.size < BACKLOG_MAX && side_receive(side, READ_BYTES) != -EAGAIN;
}

static bool side_write(struct side *side) {
    return side_send(side, SIZE_MAX) != -EAGAIN;
}

static bool leave(struct visit *visit) {
    close_side(&visit->core);
    visit->wants_core = false;
    return enter(visit, take_leave, HEAD_PATIENCE);
}

/* Once a response has begun, only a reset can say that it is not whole. */
static bool refuse(struct visit *visit, unsigned status, const char *why) {
    if (!visit->is_responding) {
        http_append_refusal(&visit->visitor.output, status, why);
        return leave(visit);
    }
    side_write(&visit->visitor);
    setsockopt(visit->visitor.watch.fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0},
               sizeof(struct linger));
    return finish(visit);
}

void visit_refuse(struct visit *visit, unsigned status, const char *why) {
    refuse(visit, status, why);
}

/* Closing with input unread would reset the connection, and lose what was sent. */
static bool await_close(struct visit *visit) {
    buffer_free(&visit->visitor.input);
    return visit->visitor.has_ended ? finish(visit) : side_read(&visit->visitor);
}

static bool take_leave(struct visit *visit) {
    struct side *visitor = &visit->visitor;
    if (visitor->output.size > 0)
        return side_write(visitor);
    if (visitor->tls && !visitor->is_broken && !visitor->is_deaf)
        SSL_shutdown(visitor->tls);
    shutdown(visitor->watch.fd, SHUT_WR);
    return enter(visit, await_close, LEAVE_PATIENCE);
}

static bool await_head(struct visit *visit) {
    struct side *visitor = &visit->visitor;
    struct preview_request *asked = &visit->asked;
    if (visitor->output.size > 0)
        return side_write(visitor);
    int result = http_head_take(&visitor->input, true, &asked->head);
    if (result == 0)
        return visitor->has_ended ? finish(visit) : side_read(visitor);
    if (result < 0 || http_body_begin(&visit->request, &asked->head) < 0)
        return refuse(visit, 400,
                      "the request is not well-formed HTTP/1.1, or its head is over 64 KiB");
    const char *text;
    unsigned status = preview_request_read(asked, &text);
    if (status)
        return refuse(visit, status, text);
    visit->is_last =
        asked->head.is_version_1_0 || http_field_lists(&asked->head, "Connection", "close");
    visit->chunks_request = visit->request.state == BODY_CHUNK_SIZE;
    visit->core_status = 0;
    visit->wants_core = true;
    return enter(visit, await_socket, HEAD_PATIENCE);
}

static bool await_socket(struct visit *visit) {
    return false;
}

static bool send_request(struct visit *visit) {
    struct buffer *output = &visit->core.output;
    append_request_head(output, &visit->asked);
    if (visit->chunks_request)
        buffer_printf(output, "Transfer-Encoding: chunked\r\n");
    else if (http_field(&visit->asked.head, "Content-Length"))
        buffer_printf(output, "Content-Length: %lu\r\n", visit->request.left);
    buffer_printf(output, "\r\n");
    return enter(visit, carry, SILENCE_PATIENCE);
}

void visit_join(struct visit *visit, int socket_to_core) {
    visit->wants_core = false;
    open_side(visit, &visit->core, socket_to_core);
    if (visit->asked.is_for_core) {
        send_request(visit);
        return;
    }
    append_tunnel_request(&visit->core.output, &visit->asked);
    enter(visit, await_tunnel, CORE_PATIENCE);
}

static bool take_verdict(struct visit *visit, const json_t *verdict) {
    /* To the core, a port on which nothing listens is a conflict. */
    if (visit->core_status != 101)
        return refuse(visit, visit->core_status == 409 ? 502 : visit->core_status,
                      json_get_string(verdict, "detail") ?: "the preview cannot be reached");
    visit->asked.keeps_host = json_get_bool(verdict, "keeps_host");
    if (!preview_request_is_navigation(&visit->asked))
        return send_request(visit);
    append_redirect(&visit->visitor.output, &visit->asked);
    return leave(visit);
}

/* After its head, the core says one line of JSON: a problem, or how to speak to the guest. */
static bool await_tunnel(struct visit *visit) {
    struct side *core = &visit->core;
    AUTO_HEAD struct http_head head = {0};
    if (!visit->core_status && http_head_take(&core->input, false, &head) > 0)
        visit->core_status = head.status;
    const char *feed = visit->core_status && core->input.size > 0
                           ? memchr(core->input.data, '\n', core->input.size)
                           : NULL;
    if (feed) {
        size_t size = feed + 1 - core->input.data;
        AUTO_JSON json_t *verdict = json_loadb(core->input.data, size, 0, NULL);
        buffer_consume(&core->input, size);
        return take_verdict(visit, verdict);
    }
    if (core->has_ended)
        return refuse(visit, 502, "the host has not answered; try again");
    return visit->visitor.has_ended
               ? finish(visit)
               : side_write(core) || side_read(core) || side_read(&visit->visitor);
}

/* Returns whether it has consumed any input. */
static bool move_body(struct visit *visit, struct http_body *body, struct side *from,
                      struct side *to, bool in_chunks) {
    size_t before = from->input.size;
    const char *piece = NULL;
    ssize_t size = body->state == BODY_DONE || to->output.size >= BACKLOG_MAX
                       ? 0
                       : http_body_take(body, &from->input, &piece);
    if (size < 0)
        return refuse(visit, from == &visit->visitor ? 400 : 502,
                      "the chunks of a body are not well-formed");
    if (in_chunks)
        http_append_chunk(&to->output, piece, size);
    else if (size > 0)
        buffer_append(&to->output, piece, size);
    if (in_chunks && body->state == BODY_DONE && from->input.size < before)
        buffer_printf(&to->output, HTTP_LAST_CHUNK);
    return from->input.size < before;
}

static bool take_response_head(struct visit *visit) {
    const struct preview_request *asked = &visit->asked;
    struct buffer *output = &visit->visitor.output;
    AUTO_HEAD struct http_head head = {0};
    int result = output->size < BACKLOG_MAX ? http_head_take(&visit->core.input, false, &head) : 0;
    if (result == 0)
        return visit->core.has_ended && output->size < BACKLOG_MAX &&
               refuse(visit, 502,
                      "the session's server has closed the connection without a response");
    bool has_body = head.status >= 200 && head.status != 204 && head.status != 304 &&
                    strcmp(asked->head.method, "HEAD") != 0;
    if (result < 0 || http_body_begin(&visit->response, &head) < 0 ||
        (head.status == 101 && !asked->wants_upgrade))
        return refuse(visit, 502, "the session's server does not answer in well-formed HTTP/1.1");

    append_response_head(output, asked, &head);
    bool has_length = head.status >= 200 && http_field(&head, "Content-Length");
    if (has_length)
        buffer_printf(output, "Content-Length: %lu\r\n", visit->response.left);
    visit->response.state = has_body ? visit->response.state : BODY_DONE;
    visit->is_responding = head.status >= 200 || head.status == 101;
    visit->chunks_response = has_body && !has_length && !asked->head.is_version_1_0;
    buffer_printf(output, "%s%s\r\n",
                  visit->chunks_response ? "Transfer-Encoding: chunked\r\n" : "",
                  head.status == 101 ? "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                  : visit->is_last && visit->is_responding ? "Connection: close\r\n"
                                                           : "");
    return head.status != 101 || enter(visit, carry_upgraded, SILENCE_PATIENCE);
}

static bool end_response(struct visit *visit) {
    if (visit->chunks_response && visit->response.state == BODY_UNTIL_CLOSE)
        buffer_printf(&visit->visitor.output, HTTP_LAST_CHUNK);
    if (visit->is_last || visit->request.state != BODY_DONE)
        return leave(visit);
    close_side(&visit->core);
    preview_request_free(&visit->asked);
    visit->is_responding = false;
    return enter(visit, await_head, HEAD_PATIENCE);
}

static bool take_response(struct visit *visit) {
    struct side *core = &visit->core;
    if (!visit->is_responding)
        return take_response_head(visit);
    if (visit->response.state == BODY_DONE)
        return end_response(visit);
    if (move_body(visit, &visit->response, core, &visit->visitor, visit->chunks_response))
        return true;
    if (!core->has_ended || visit->visitor.output.size > 0)
        return false;
    return visit->response.state == BODY_UNTIL_CLOSE && !core->is_broken ? end_response(visit)
                                                                         : refuse(visit, 502, "");
}

static bool move_bytes(struct visit *visit) {
    bool has_moved = side_write(&visit->core);
    has_moved |= side_write(&visit->visitor);
    has_moved |= side_read(&visit->core);
    has_moved |= side_read(&visit->visitor);
    if (has_moved)
        visit->deadline = monotonic_now() + SILENCE_PATIENCE;
    return has_moved;
}

/* A visitor that closes its half has left. */
static bool carry(struct visit *visit) {
    if (visit->visitor.has_ended || visit->visitor.is_deaf)
        return finish(visit);
    bool has_sent =
        move_body(visit, &visit->request, &visit->visitor, &visit->core, visit->chunks_request);
    if (visit->stage != carry || visit->is_over || take_response(visit))
        return true;
    return move_bytes(visit) || has_sent;
}

static bool pass_input(struct side *from, struct side *to) {
    if (from->input.size == 0 || to->output.size >= BACKLOG_MAX)
        return false;
    buffer_append(&to->output, from->input.data, from->input.size);
    buffer_free(&from->input);
    return true;
}

/* WebSocket has its own way to close, so the end of either side ends both. */
static bool carry_upgraded(struct visit *visit) {
    struct side *visitor = &visit->visitor, *core = &visit->core;
    if (pass_input(visitor, core) || pass_input(core, visitor) || move_bytes(visit))
        return true;
    if (visitor->is_deaf || (visitor->has_ended && core->output.size == 0))
        return finish(visit);
    return core->has_ended && core->input.size == 0 && leave(visit);
}

struct visit *visit_new(int socket) {
    struct visit *visit = NEW(struct visit);
    visit->core.watch.fd = -1;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEP_ALIVE_S}, sizeof(int));
    open_side(visit, &visit->visitor, socket);
    SSL *tls = visit->visitor.tls = settings.tls ? SSL_new(settings.tls) : NULL;
    if (tls && SSL_set_fd(tls, socket))
        SSL_set_accept_state(tls);
    else if (settings.tls)
        finish(visit);
    enter(visit, await_head, HEAD_PATIENCE);
    return visit;
}

bool visit_is_idle(const struct visit *visit) {
    return visit->stage == await_head || visit->stage == take_leave || visit->stage == await_close;
}

void visit_free(struct visit *visit) {
    list_remove(&visit->link);
    close_side(&visit->visitor);
    close_side(&visit->core);
    preview_request_free(&visit->asked);
    free(visit);
}
