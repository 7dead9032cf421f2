#include "jailed/gateway/exchange.h"

#include <openssl/err.h>

#include "jailed/gateway/authority.h"
#include "jailed/gateway/secrets.h"
#include "jailed/gateway/tunnel.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/egress/masked_range.h"
#include "lib/text.h"

#define BACKLOG_MAX (128 * KIB)
#define HANDSHAKE_PATIENCE (30 * SECOND)

struct exchange {
    char *distrust; /* why the upstream's TLS failed, or NULL */
    /* The rest are of the present request. */
    bool is_open, is_responding;
    bool is_head, is_version_1_0, wants_upgrade, is_last;
    bool chunks_request, chunks_response;
    struct http_body request, response;
    struct mask mask;
    struct masked_range range;
    const char *withheld;
};

void exchange_free(struct exchange *exchange) {
    if (!exchange)
        return;
    mask_free(&exchange->mask);
    free(exchange->distrust);
    free(exchange);
}

/* Once a response has begun, only a reset can say that it is not whole. */
static bool refuse(struct connection *connection, unsigned status, const char *reason,
                   const char *why) {
    if (reason)
        connection_report(connection, reason);
    if (connection->exchange->is_responding)
        return connection_reset(connection);
    http_append_refusal(&connection->guest.output, status, why);
    return connection_enter(connection, connection_take_leave);
}

static bool names_host(const struct connection *connection, const struct http_head *head) {
    AUTO_FREE char *host = copy_string(http_field(head, "Host") ?: connection->host);
    char *port = strchr(host, ':');
    if (port)
        *port++ = '\0';
    return http_field_count(head, "Host") <= 1 &&
           (*head->target == '/' || equal(head->target, "*")) &&
           has_only(port ?: "", "0123456789") && host_make_plain(host) &&
           equal(host, connection->host);
}

static bool is_left_out(const char *name, bool is_masked) {
    return http_is_hop_by_hop(name) || http_name_is_among(name, " host ") ||
           (is_masked && (http_could_hide_secret(name) || http_overrides_request(name)));
}

static void write_request_head(struct connection *connection, const struct http_head *head) {
    struct exchange *exchange = connection->exchange;
    struct buffer *output = &connection->upstream.output;
    struct swap swap = {connection->host, connection->port, head, &exchange->mask};
    bool is_masked = exchange->mask.count > 0;
    AUTO_JSON json_t *injected = connection->upstream.tls ? secrets_to_inject(&swap) : NULL;
    buffer_printf(output, "%s ", head->method);
    if (connection->upstream.tls)
        secrets_swap_in_query(&swap, output);
    else
        buffer_printf(output, "%s", head->target);
    buffer_printf(output, " HTTP/1.%d\r\nHost: %s\r\n", !head->is_version_1_0,
                  http_field(head, "Host") ?: connection->host);
    for (const struct http_field *field = head->fields; field < head->fields + head->field_count;
         field++) {
        AUTO_FREE char *folded = lower_case(copy_string(field->name));
        if (is_left_out(folded, is_masked) || json_object_get(injected, folded))
            continue;
        buffer_printf(output, "%s: ", field->name);
        if (connection->upstream.tls)
            secrets_swap(&swap, field, output);
        else
            buffer_printf(output, "%s", field->value);
        buffer_printf(output, "\r\n");
    }
    exchange->withheld = swap.withheld;
    const char *header;
    json_t *secret;
    json_object_foreach (injected, header, secret)
        if (!is_left_out(header, true))
            secrets_inject(json_string_value(secret), output);

    AUTO_BUFFER struct buffer range = {0};
    exchange->range = (struct masked_range){0};
    if (is_masked && masked_range_ask(&exchange->range, http_field(head, "Range") ?: "",
                                      &exchange->mask, &range))
        buffer_printf(output, "Range: %s\r\n", range.data);
    if (is_masked)
        buffer_printf(output, "Accept-Encoding: identity\r\n");
    if (exchange->chunks_request)
        buffer_printf(output, "Transfer-Encoding: chunked\r\n");
    else if (http_field(head, "Content-Length"))
        buffer_printf(output, "Content-Length: %lu\r\n", exchange->request.left);
    if (exchange->wants_upgrade)
        buffer_printf(output, "Connection: Upgrade\r\nUpgrade: %s\r\n",
                      http_field(head, "Upgrade"));
    else if (exchange->is_last)
        buffer_printf(output, "Connection: close\r\n");
    buffer_printf(output, "\r\n");
}

static bool take_request_head(struct connection *connection) {
    struct exchange *exchange = connection->exchange;
    AUTO_HEAD struct http_head head;
    int result = http_head_take(&connection->guest.input, true, &head);
    if (result == 0)
        return false;
    if (result < 0 || http_body_begin(&exchange->request, &head) < 0)
        return refuse(connection, 400, "malformed",
                      "the request is not well-formed HTTP/1.1, or its head is over 64 KiB");
    if (!names_host(connection, &head))
        return refuse(connection, 403, "name-mismatch",
                      "the request names another host than the one that was connected to");
    if (exchange->distrust)
        return refuse(connection, 502, "unverified", exchange->distrust);

    mask_free(&exchange->mask);
    secrets_add_to_mask(connection->host, &exchange->mask);
    /* After an upgrade to HTTP/2, later requests could name any host. */
    exchange->wants_upgrade =
        http_field(&head, "Upgrade") && !http_field_lists(&head, "Upgrade", "h2c");
    if (exchange->wants_upgrade && (exchange->mask.count > 0 || connection->guest.tls))
        return refuse(connection, 403, "upgrade",
                      "a host that gets a secret takes no upgrade, since its replies are masked");
    if (exchange->mask.count > 0 && !masked_range_is_fit(&head))
        return refuse(connection, 501, "encoded", RANGE_UNFIT);
    exchange->is_open = true;
    exchange->is_head = equal(head.method, "HEAD");
    exchange->is_version_1_0 = head.is_version_1_0;
    exchange->is_last = head.is_version_1_0 || http_field_lists(&head, "Connection", "close");
    exchange->chunks_request = exchange->request.state == BODY_CHUNK_SIZE;
    write_request_head(connection, &head);
    return true;
}

static void append_piece(struct buffer *output, bool as_chunk, const char *piece, size_t size) {
    if (as_chunk)
        http_append_chunk(output, piece, size);
    else
        buffer_append(output, piece, size);
}

static bool take_request_body(struct connection *connection) {
    struct exchange *exchange = connection->exchange;
    struct buffer *input = &connection->guest.input, *output = &connection->upstream.output;
    size_t before = input->size;
    const char *piece = NULL;
    ssize_t size = http_body_take(&exchange->request, input, &piece);
    if (size < 0)
        return refuse(connection, 400, "malformed", "the request's chunks are not well-formed");
    append_piece(output, exchange->chunks_request, piece, size);
    if (exchange->request.state == BODY_DONE && exchange->chunks_request)
        buffer_printf(output, HTTP_LAST_CHUNK);
    return input->size < before;
}

/* Masking changes a whole body's length, so that is sent in chunks. */
static void write_response_head(struct connection *connection, const struct http_head *head,
                                bool has_body) {
    struct exchange *exchange = connection->exchange;
    const struct masked_range *range = &exchange->range;
    AUTO_FREE char *cut_length = range->is_cutting ? format_string("%ld", range->left) : NULL;
    const char *length = cut_length ?: http_field(head, "Content-Length");
    bool keeps_length = cut_length || (length && (!has_body || exchange->mask.count == 0));
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "HTTP/1.1 %u %s\r\n", head->status, head->reason);
    for (const struct http_field *field = head->fields; field < head->fields + head->field_count;
         field++)
        if (!http_is_hop_by_hop(field->name) && !http_name_is_among(field->name, " alt-svc "))
            buffer_printf(&text, "%s: %s\r\n", field->name, masked_range_field(range, field));
    if (head->status == 101)
        buffer_printf(&text, "Connection: Upgrade\r\nUpgrade: %s\r\n",
                      http_field(head, "Upgrade") ?: "");
    if (keeps_length)
        buffer_printf(&text, "Content-Length: %s\r\n", length);
    mask_apply(&exchange->mask, text.data, text.size, true, &connection->guest.output);
    exchange->mask.keeps_size = range->is_cutting;

    exchange->chunks_response = has_body && !keeps_length && !exchange->is_version_1_0;
    if (exchange->withheld)
        buffer_printf(&connection->guest.output, "Mayfly-Secret-Withheld: %s\r\n",
                      exchange->withheld);
    buffer_printf(&connection->guest.output, "%s%s\r\n",
                  exchange->chunks_response ? "Transfer-Encoding: chunked\r\n" : "",
                  exchange->is_last && head->status >= 200 ? "Connection: close\r\n" : "");
}

static bool take_response_head(struct connection *connection) {
    struct exchange *exchange = connection->exchange;
    AUTO_HEAD struct http_head head;
    int result = http_head_take(&connection->upstream.input, false, &head);
    if (result == 0)
        return false;
    bool has_body =
        head.status >= 200 && head.status != 204 && head.status != 304 && !exchange->is_head;
    exchange->response = (struct http_body){BODY_DONE};
    if (result < 0 || (has_body && http_body_begin(&exchange->response, &head) < 0) ||
        (head.status == 101 && !exchange->wants_upgrade))
        return refuse(connection, 502, "malformed",
                      "the server's response is not well-formed HTTP/1.1");
    has_body &= exchange->response.state != BODY_DONE;
    if (has_body && exchange->mask.count > 0 && http_is_encoded(&head))
        return refuse(connection, 502, "encoded",
                      "the server's response is compressed, so it cannot be masked");
    result = exchange->mask.count > 0 && head.status == 206
                 ? masked_range_accept(&exchange->range, http_field(&head, "Content-Range"))
                 : 0;
    if (result < 0)
        return result == -ERANGE ? refuse(connection, 416, NULL, RANGE_PAST_END)
                                 : refuse(connection, 502, "encoded", RANGE_MISFIT);

    exchange->is_responding = head.status >= 200;
    exchange->is_last |= exchange->is_responding &&
                         (head.is_version_1_0 || exchange->response.state == BODY_UNTIL_CLOSE ||
                          http_field_lists(&head, "Connection", "close"));
    write_response_head(connection, &head, has_body);
    return head.status != 101 || connection_enter(connection, tunnel_run);
}

static bool take_response_body(struct connection *connection) {
    struct exchange *exchange = connection->exchange;
    struct side *upstream = &connection->upstream;
    size_t before = upstream->input.size;
    const char *piece = NULL;
    ssize_t size = http_body_take(&exchange->response, &upstream->input, &piece);
    if (size < 0)
        return refuse(connection, 502, "malformed", "");
    bool is_done =
        exchange->response.state == BODY_DONE || (exchange->response.state == BODY_UNTIL_CLOSE &&
                                                  upstream->has_ended && !upstream->is_broken);
    AUTO_BUFFER struct buffer masked = {0};
    mask_apply(&exchange->mask, piece, size, is_done, &masked);
    masked_range_cut(&exchange->range, &masked);
    append_piece(&connection->guest.output, exchange->chunks_response, masked.data, masked.size);
    if (!is_done)
        return upstream->input.size < before;

    if (exchange->chunks_response)
        buffer_printf(&connection->guest.output, HTTP_LAST_CHUNK);
    exchange->is_open = exchange->is_responding = false;
    meters_report(true);
    /* Whatever the server says unasked must not be taken for the next response. */
    return (!exchange->is_last && exchange->request.state == BODY_DONE &&
            upstream->input.size == 0) ||
           connection_enter(connection, connection_take_leave);
}

static bool carry_request(struct connection *connection) {
    const struct exchange *exchange = connection->exchange;
    struct side *guest = &connection->guest;
    bool is_sent = exchange->is_open && exchange->request.state == BODY_DONE;
    if (connection->upstream.output.size >= BACKLOG_MAX ||
        connection->guest.output.size >= 2 * BACKLOG_MAX)
        return false;
    if (!is_sent && (exchange->is_open ? take_request_body : take_request_head)(connection))
        return true;
    /* A guest that has sent all may close its half, and still wait for the response. */
    if (guest->is_broken || guest->is_deaf || (guest->has_ended && exchange->is_open && !is_sent))
        return connection_reset(connection);
    if (guest->has_ended)
        return !is_sent && connection_enter(connection, connection_take_leave);
    return guest->input.size < BACKLOG_MAX && side_read(guest);
}

static bool carry_response(struct connection *connection) {
    const struct exchange *exchange = connection->exchange;
    struct side *upstream = &connection->upstream;
    if (connection->guest.output.size >= BACKLOG_MAX || exchange->distrust)
        return false;
    if (exchange->is_open &&
        (exchange->is_responding ? take_response_body : take_response_head)(connection))
        return true;
    if (!upstream->has_ended && (exchange->is_open || upstream->input.size == 0))
        return side_read(upstream);
    /* The guest learns of a response that was cut short as it would have without us. */
    return exchange->is_responding && exchange->is_version_1_0
               ? connection_reset(connection)
               : connection_enter(connection, connection_take_leave);
}

static bool carry(struct connection *connection) {
    bool has_progressed = carry_request(connection);
    has_progressed |=
        connection->stage == carry && !connection->is_over && carry_response(connection);
    if (connection->stage != carry || connection->is_over)
        return true;
    has_progressed |= side_write(&connection->upstream);
    return side_write(&connection->guest) || has_progressed;
}

/* No request is read before the server has proved its name. If it cannot, the guest is told why. */
static bool verify_upstream(struct connection *connection) {
    SSL *tls = connection->upstream.tls;
    ERR_clear_error();
    int error = SSL_get_error(tls, SSL_do_handshake(tls));
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return connection_has_waited(connection, HANDSHAKE_PATIENCE) &&
               connection_reset(connection);
    long verdict = SSL_get_verify_result(tls);
    if (error != SSL_ERROR_NONE)
        connection->exchange->distrust = format_string(
            "the TLS of %s cannot be verified: %s", connection->host,
            verdict == X509_V_OK ? "the handshake failed" : X509_verify_cert_error_string(verdict));
    return connection_enter(connection, carry);
}

bool exchange_begin(struct connection *connection, bool ends_tls) {
    connection->exchange = NEW(struct exchange);
    if (connection->guest.piped > 0)
        return connection_reset(connection);
    if (!ends_tls)
        return connection_enter(connection, carry);
    connection->guest.tls = tls_serve(connection->guest.watch.fd, connection->host);
    connection->upstream.tls = tls_call(connection->upstream.watch.fd, connection->host);
    return connection->guest.tls && connection->upstream.tls
               ? connection_enter(connection, verify_upstream)
               : connection_reset(connection);
}
