#include "core/http/proxy/tunnel.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "core/fleet/peers.h"
#include "core/http/proxy/forward.h"
#include "core/http/server/problem.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/text.h"

#define PIECE (64 * KIB)

/* Each direction ends by itself. */
struct tunnel {
    struct http http;
    struct request *request;
    char host[MEMBER_NAME_CAPACITY];
    sd_event_source *to_host, *to_client;
    struct buffer outward, inward;
    bool client_has_ended, host_has_ended, is_broken;
    struct timer timer;
};

static void advance(struct timer *timer);

static void release(struct tunnel *tunnel) {
    tunnel->to_host = sd_event_source_disable_unref(tunnel->to_host);
    tunnel->to_client = sd_event_source_disable_unref(tunnel->to_client);
    timer_stop(&tunnel->timer);
    http_end(&tunnel->http);
}

static void exchange_with_host(struct tunnel *tunnel) {
    size_t size = 0;
    CURLcode code = CURLE_OK;
    while (tunnel->outward.size > 0 &&
           (code = curl_easy_send(tunnel->http.easy, tunnel->outward.data, tunnel->outward.size,
                                  &size)) == CURLE_OK)
        buffer_consume(&tunnel->outward, size);
    tunnel->is_broken |= code != CURLE_OK && code != CURLE_AGAIN;
    while (!tunnel->host_has_ended && tunnel->inward.size < PIECE &&
           (code = curl_easy_recv(tunnel->http.easy, buffer_reserve(&tunnel->inward, PIECE), PIECE,
                                  &size)) != CURLE_AGAIN) {
        tunnel->host_has_ended = code != CURLE_OK || size == 0;
        tunnel->inward.size += code == CURLE_OK ? size : 0;
    }
}

static void await(sd_event_source *source, bool reads, bool writes) {
    sd_event_source_set_io_events(source, (reads ? EPOLLIN : 0) | (writes ? EPOLLOUT : 0));
    sd_event_source_set_enabled(source, reads || writes ? SD_EVENT_ON : SD_EVENT_OFF);
}

static void read_answer(struct tunnel *tunnel) {
    *buffer_reserve(&tunnel->inward, 1) = '\0';
    const char *head = tunnel->inward.data, *end = strstr(head, "\r\n\r\n");
    AUTO_JSON json_t *problem = end ? json_loads(end, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    if (end && after_prefix(head, "HTTP/1.1 101 ")) {
        buffer_consume(&tunnel->inward, end + strlen("\r\n\r\n") - head);
        await(tunnel->to_host, false, false);
        reply_upgrade(tunnel->request, "tcp");
    } else if (json_get_integer(problem, "status") >= 400) {
        release(tunnel);
        reply_problem(tunnel->request, json_incref(problem));
    } else if (tunnel->is_broken || tunnel->host_has_ended || tunnel->inward.size >= PIECE) {
        release(tunnel);
        refuse(tunnel->request, FLEET_UNAVAILABLE, "the host %s opened no tunnel", tunnel->host);
    } else {
        await(tunnel->to_host, true, tunnel->outward.size > 0);
    }
}

static void pump(struct tunnel *tunnel) {
    int client = sd_event_source_get_io_fd(tunnel->to_client);
    bool was_full = tunnel->inward.size >= PIECE;
    ssize_t size = tunnel->client_has_ended || tunnel->outward.size > 0
                       ? -EAGAIN
                       : buffer_read(&tunnel->outward, client, PIECE);
    tunnel->client_has_ended |= size == 0;
    tunnel->is_broken |= (size < 0 && size != -EAGAIN) || buffer_write(&tunnel->inward, client) < 0;
    bool is_all_in = tunnel->host_has_ended && tunnel->inward.size == 0;
    bool is_all_out = tunnel->client_has_ended && tunnel->outward.size == 0;
    if (tunnel->is_broken || (is_all_in && is_all_out)) {
        release(tunnel);
        request_end_upgrade(tunnel->request);
        return;
    }
    if (is_all_in)
        shutdown(client, SHUT_WR);
    if (is_all_out)
        shutdown(sd_event_source_get_io_fd(tunnel->to_host), SHUT_WR);
    await(tunnel->to_client, !tunnel->client_has_ended && tunnel->outward.size == 0,
          tunnel->inward.size > 0);
    await(tunnel->to_host,
          !tunnel->host_has_ended && tunnel->inward.size<PIECE, tunnel->outward.size> 0);
    /* TLS may hold more that the socket no longer shows. */
    if (was_full && tunnel->inward.size < PIECE)
        timer_start(&tunnel->timer, 0, advance);
}

static void advance(struct timer *timer) {
    struct tunnel *tunnel = CONTAINER_OF(timer, struct tunnel, timer);
    exchange_with_host(tunnel);
    if (tunnel->to_client)
        pump(tunnel);
    else
        read_answer(tunnel);
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *tunnel) {
    advance(&((struct tunnel *)tunnel)->timer);
    return 0;
}

static void on_upgraded(struct request *request, int socket, const char *early, size_t size) {
    struct tunnel *tunnel = request->state;
    buffer_append(&tunnel->outward, early, size);
    if (fcntl(socket, F_SETFL, O_NONBLOCK) == 0 &&
        sd_event_add_io(loop(), &tunnel->to_client, socket, EPOLLIN, on_ready, tunnel) >= 0) {
        advance(&tunnel->timer);
        return;
    }
    release(tunnel);
    request_end_upgrade(request);
}

static void on_connected(struct http *http, const struct failure *failure) {
    struct tunnel *tunnel = CONTAINER_OF(http, struct tunnel, http);
    curl_socket_t socket = -1;
    curl_easy_getinfo(http->easy, CURLINFO_ACTIVESOCKET, &socket);
    if (!failure &&
        sd_event_add_io(loop(), &tunnel->to_host, socket, EPOLLOUT, on_ready, tunnel) >= 0)
        return;
    release(tunnel);
    refuse_for_silence(tunnel->request, tunnel->host,
                       failure ?: &(struct failure){-ECONNREFUSED, "this host is short of memory"});
}

static void on_closed(struct request *request) {
    AUTO_FREE struct tunnel *tunnel = request->state;
    release(tunnel);
    buffer_free(&tunnel->outward);
    buffer_free(&tunnel->inward);
}

static void connect_to_host(struct request *request) {
    http_start(&((struct tunnel *)request->state)->http, on_connected);
}

void relay_tunnel(struct request *request, const struct member *host) {
    static const struct request_hooks hooks = {
        .body_end = connect_to_host, .closed = on_closed, .upgraded = on_upgraded};
    AUTO_JSON json_t *headers = passed_headers(request);
    struct tunnel *tunnel = NEW(struct tunnel);
    const char *name;
    json_t *value;
    tunnel->request = request;
    memcpy(tunnel->host, host->name, sizeof tunnel->host);
    buffer_printf(&tunnel->outward, "GET ");
    passed_target(request, NULL, &tunnel->outward);
    buffer_printf(&tunnel->outward,
                  " HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n", host->name);
    json_object_foreach (headers, name, value)
        buffer_printf(&tunnel->outward, "%s: %s\r\n", name, json_string_value(value));
    buffer_printf(&tunnel->outward, TUNNEL_PROOF_HEADER ": %s\r\n\r\n", peer_password().text);
    http_prepare(&tunnel->http, json_get_string(host->record, "url"), "/", 0);
    curl_easy_setopt(tunnel->http.easy, CURLOPT_CONNECT_ONLY, 1L);
    request_hook(request, &hooks, tunnel);
    request_hold(request, false);
}
