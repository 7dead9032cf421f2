#include "core/http/v1/ports.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/sandbox/agent_call.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define BACKLOG_MAX (256 * KIB)

/* Each direction ends by itself. The agent's second reply says that the server has had all. */
struct tunnel {
    struct request *request;
    struct agent_call *call;
    int socket;
    sd_event_source *source;
    struct buffer to_client;
    bool client_has_ended, server_has_ended, server_has_all, is_broken;
};

static void finish(struct tunnel *tunnel) {
    agent_call_close(&tunnel->call);
    tunnel->source = sd_event_source_disable_unref(tunnel->source);
    request_end_upgrade(tunnel->request);
}

static void advance(struct tunnel *tunnel) {
    tunnel->is_broken |= tunnel->source && buffer_write(&tunnel->to_client, tunnel->socket) < 0;
    if (tunnel->call)
        agent_call_pause(tunnel->call, tunnel->to_client.size >= BACKLOG_MAX);
    if (!tunnel->source)
        return;
    bool is_flushed = tunnel->to_client.size == 0;
    if (tunnel->is_broken || (is_flushed && tunnel->server_has_ended && tunnel->server_has_all)) {
        finish(tunnel);
        return;
    }
    if (is_flushed && tunnel->server_has_ended)
        shutdown(tunnel->socket, SHUT_WR);
    bool may_read = !tunnel->client_has_ended && agent_call_backlog(tunnel->call) < BACKLOG_MAX;
    uint32_t events = (may_read ? EPOLLIN : 0) | (is_flushed ? 0 : EPOLLOUT);
    sd_event_source_set_io_events(tunnel->source, events);
    /* Once we have shut our half, a hang-up says only that the client has shut its own. */
    sd_event_source_set_enabled(tunnel->source,
                                events || !tunnel->server_has_ended ? SD_EVENT_ON : SD_EVENT_OFF);
}

static int on_client(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    static char piece[AGENT_DATA_MAX];
    struct tunnel *tunnel = userdata;
    ssize_t size = events & EPOLLIN ? recv(fd, piece, sizeof piece, MSG_DONTWAIT) : -1;
    if (size > 0)
        agent_call_send(tunnel->call, piece, size);
    if (size == 0)
        agent_call_send_end(tunnel->call);
    tunnel->client_has_ended |= size == 0;
    tunnel->is_broken =
        events & EPOLLERR || (events & EPOLLHUP && size <= 0 && !tunnel->server_has_ended);
    advance(tunnel);
    return 0;
}

static void on_upgraded(struct request *request, int socket, const char *early, size_t size) {
    struct tunnel *tunnel = request->state;
    tunnel->socket = socket;
    if (tunnel->call)
        agent_call_send(tunnel->call, early, size);
    if (fcntl(socket, F_SETFL, O_NONBLOCK) < 0 ||
        sd_event_add_io(loop(), &tunnel->source, socket, EPOLLIN, on_client, tunnel) < 0)
        finish(tunnel);
    else
        advance(tunnel);
}

static bool on_frame(void *userdata, const struct frame *frame) {
    struct tunnel *tunnel = userdata;
    if (frame->kind == FRAME_HEARTBEAT)
        return true;
    if (!request_is_answered(tunnel->request)) {
        if (frame->kind == FRAME_REPLY)
            reply_upgrade(tunnel->request, "tcp");
        return frame->kind == FRAME_REPLY;
    }
    if (frame->kind == FRAME_DATA)
        buffer_append(&tunnel->to_client, frame->data, frame->size);
    tunnel->server_has_ended |= frame->kind == FRAME_END;
    tunnel->server_has_all |= frame->kind == FRAME_REPLY;
    advance(tunnel);
    return true;
}

static void on_failed(void *userdata, const struct failure *failure) {
    struct tunnel *tunnel = userdata;
    tunnel->call = NULL;
    tunnel->is_broken = true;
    if (request_is_answered(tunnel->request))
        advance(tunnel);
    else
        reply_problem(tunnel->request, problem_from_guest(tunnel->request, failure));
}

static void on_drained(void *tunnel) {
    advance(tunnel);
}

static void on_closed(struct request *request) {
    struct tunnel *tunnel = request->state;
    agent_call_close(&tunnel->call);
    sd_event_source_disable_unref(tunnel->source);
    buffer_free(&tunnel->to_client);
    free(tunnel);
}

void tunnel_to_port(struct request *request, unsigned port, const char *greeting) {
    static const struct request_hooks hooks = {.closed = on_closed, .upgraded = on_upgraded};
    static const struct agent_handler handler = {on_frame, on_failed, on_drained};
    struct tunnel *tunnel = NEW(struct tunnel);
    tunnel->request = request;
    buffer_printf(&tunnel->to_client, "%s", greeting);
    request_hook(request, &hooks, tunnel);
    tunnel->call =
        agent_call_open(request->session->sandbox,
                        json_pack("{s:s, s:i}", "op", "tunnel", "port", port), &handler, tunnel);
}

WAITS static void record_and_open(struct request *request, unsigned port) {
    const struct audit_entry entry =
        session_entry(request->session, "port.opened", request->token->id,
                      json_pack("{s:i, s:s}", "port", port, "request_id", request->id));
    if (!AWAIT_OR_REFUSE(request, NULL, audit_record, entry))
        return;
    if (session_is_live(request->session))
        tunnel_to_port(request, port, "");
    else
        reply_problem(request, problem_session_ended(request->session));
}

void open_port(struct request *request) {
    uint64_t port = 0;
    if (!parse_number(request->parameters[1], 10, &port) || port == 0 || port > UINT16_MAX) {
        refuse(request, INVALID_REQUEST, "a port is a number from 1 to 65535");
    } else if (strcasecmp(request_header(request, "Upgrade") ?: "", "tcp") != 0 ||
               !equal(request->method, "GET")) {
        refuse(request, INVALID_REQUEST,
               "this route needs the headers \"Connection: Upgrade\" and \"Upgrade: tcp\"");
    } else if (spend_audit(request)) {
        record_and_open(request, port);
    }
}
