/* libcurl makes the connection, with its TLS and any proxy, but knows no upgrade to raw bytes. So
 * the one request is written here. */
#include "cli/tunnel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "lib/cleanup.h"
#include "lib/text.h"

#define PIECE (64 * KIB)
#define REFUSAL_MAX (16 * KIB)
#define REFUSAL_PATIENCE_MS 5000

struct tunnel {
    CURL *curl;
    curl_socket_t remote;
    int local;
    struct buffer outward, inward;
    bool local_has_ended, remote_has_ended;
};

static void append_request(const struct client *client, const char *path, struct buffer *text) {
    const char *scheme_end = strstr(client->url, "://");
    const char *host = scheme_end ? scheme_end + strlen("://") : client->url;
    int size = (int)strcspn(host, "/");
    buffer_printf(
        text,
        "GET %s%s HTTP/1.1\r\nHost: %.*s\r\n%s\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n",
        host + size, path, size, host, client->authorization);
}

/* As much as goes without waiting. Returns whether the connection still stands. */
static bool exchange(struct tunnel *tunnel) {
    size_t size = 0;
    CURLcode code = CURLE_OK;
    while (tunnel->outward.size > 0 &&
           (code = curl_easy_send(tunnel->curl, tunnel->outward.data,
                                  MIN(tunnel->outward.size, PIECE), &size)) == CURLE_OK)
        buffer_consume(&tunnel->outward, size);
    if (code != CURLE_OK && code != CURLE_AGAIN)
        return false;
    while (!tunnel->remote_has_ended && tunnel->inward.size < PIECE) {
        code =
            curl_easy_recv(tunnel->curl, buffer_reserve(&tunnel->inward, PIECE + 1), PIECE, &size);
        if (code == CURLE_AGAIN)
            break;
        tunnel->remote_has_ended = code != CURLE_OK || size == 0;
        tunnel->inward.size += code == CURLE_OK ? size : 0;
    }
    return true;
}

static int await_upgrade(struct tunnel *tunnel, struct failure *failure) {
    for (int patience = -1; exchange(tunnel);
         patience = tunnel->inward.size ? REFUSAL_PATIENCE_MS : -1) {
        *buffer_reserve(&tunnel->inward, 1) = '\0';
        const char *head = tunnel->inward.data, *end = strstr(head, "\r\n\r\n");
        if (end && after_prefix(head, "HTTP/1.1 101 ")) {
            buffer_consume(&tunnel->inward, end + strlen("\r\n\r\n") - head);
            return 0;
        }
        AUTO_JSON json_t *problem = end ? json_loads(end, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
        if (problem)
            return fail(failure, -EREMOTE, "%s",
                        json_get_string(problem, "detail") ?: "it was refused");
        struct pollfd wait = {tunnel->remote, POLLIN | (tunnel->outward.size ? POLLOUT : 0)};
        if (tunnel->remote_has_ended || tunnel->inward.size > REFUSAL_MAX ||
            poll(&wait, 1, patience) <= 0)
            break;
    }
    return fail(failure, -EPROTO, "the server opened no tunnel");
}

/* Each direction ends by itself. */
static void pump(struct tunnel *tunnel) {
    while (exchange(tunnel)) {
        bool was_full = tunnel->inward.size >= PIECE;
        if (buffer_write(&tunnel->inward, tunnel->local) < 0)
            return;
        bool is_all_in = tunnel->remote_has_ended && tunnel->inward.size == 0;
        bool is_all_out = tunnel->local_has_ended && tunnel->outward.size == 0;
        if (is_all_in && is_all_out)
            return;
        if (is_all_in)
            shutdown(tunnel->local, SHUT_WR);
        if (is_all_out)
            shutdown(tunnel->remote, SHUT_WR);

        bool wants_local = !tunnel->local_has_ended && tunnel->outward.size == 0;
        bool wants_remote = !tunnel->remote_has_ended && tunnel->inward.size < PIECE;
        struct pollfd waits[] = {
            {tunnel->local, (wants_local ? POLLIN : 0) | (tunnel->inward.size ? POLLOUT : 0)},
            {tunnel->remote, (wants_remote ? POLLIN : 0) | (tunnel->outward.size ? POLLOUT : 0)},
        };
        for (size_t i = 0; i < ARRAY_SIZE(waits); i++)
            waits[i].fd = waits[i].events ? waits[i].fd : -1;
        /* TLS may hold more that the socket no longer shows. */
        poll(waits, ARRAY_SIZE(waits), was_full && wants_remote ? 0 : -1);
        ssize_t size = wants_local && waits[0].revents
                           ? buffer_read(&tunnel->outward, tunnel->local, PIECE)
                           : -EAGAIN;
        if (size < 0 && size != -EAGAIN)
            return;
        tunnel->local_has_ended |= size == 0;
    }
}

int tunnel_carry(struct client *client, const char *session_id, unsigned port, int socket,
                 struct failure *failure) {
    struct tunnel tunnel = {client->curl, .local = socket};
    client_prepare(client, "/");
    curl_easy_setopt(client->curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(client->curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(client->curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    CURLcode code = curl_easy_perform(client->curl)
                        ?: curl_easy_getinfo(client->curl, CURLINFO_ACTIVESOCKET, &tunnel.remote);
    if (code != CURLE_OK)
        return fail(failure, -ECONNABORTED, "%s: %s", client->url, curl_easy_strerror(code));

    AUTO_FREE char *session = session_path_of(session_id);
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "%s/ports/%u", session, port);
    append_request(client, path.data, &tunnel.outward);
    fcntl(socket, F_SETFL, O_NONBLOCK);
    int result = await_upgrade(&tunnel, failure);
    if (result == 0)
        pump(&tunnel);
    buffer_free(&tunnel.outward);
    buffer_free(&tunnel.inward);
    return result;
}
