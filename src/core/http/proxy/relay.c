#include "core/http/proxy/relay.h"

#include <strings.h>

#include "core/fleet/peers.h"
#include "core/http/proxy/forward.h"
#include "core/http/server/connect_framing.h"
#include "core/http/server/dialect.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/text.h"

#define BACKLOG_MAX (256 * KIB)

struct relay {
    struct http http;
    struct request *request;
    char host[MEMBER_NAME_CAPACITY];
    struct buffer body; /* that is yet to be sent */
    bool body_has_ended, is_starved, is_full, is_rest;
    json_t *headers; /* of the reply */
    uint64_t reply_size, received;
    struct timer timer;
};

static void set_pauses(struct relay *relay) {
    if (!relay->http.easy)
        return;
    curl_easy_pause(relay->http.easy, (relay->is_starved ? CURLPAUSE_SEND : 0) |
                                          (relay->is_full ? CURLPAUSE_RECV : 0));
    http_wake();
}

static size_t give_body(char *room, size_t one, size_t capacity, void *userdata) {
    struct relay *relay = userdata;
    size_t size = MIN(capacity, relay->body.size);
    relay->is_starved = size == 0 && !relay->body_has_ended;
    if (size == 0)
        return relay->is_starved ? CURL_READFUNC_PAUSE : 0;
    memcpy(room, relay->body.data, size);
    buffer_consume(&relay->body, size);
    if (relay->body.size < BACKLOG_MAX / 2)
        request_hold(relay->request, false);
    return size;
}

static void body_pump(struct relay *relay) {
    if (!relay->is_starved)
        return;
    relay->is_starved = false;
    set_pauses(relay);
}

static void on_body(struct request *request, const char *data, size_t size) {
    struct relay *relay = request->state;
    buffer_append(&relay->body, data, size);
    request_hold(request, relay->body.size >= BACKLOG_MAX);
    body_pump(relay);
}

static void on_body_end(struct request *request) {
    struct relay *relay = request->state;
    relay->body_has_ended = true;
    body_pump(relay);
}

static void on_done(struct http *http, const struct failure *failure) {
    struct relay *relay = CONTAINER_OF(http, struct relay, http);
    struct failure mute = {-EHOSTUNREACH, "it sent no reply"};
    timer_stop(&relay->timer);
    http_end(http);
    if (request_is_answered(relay->request))
        stream_end(relay->request, !failure);
    else
        refuse_for_silence(relay->request, relay->host, failure ?: &mute);
}

static void on_whole(struct timer *timer) {
    on_done(&CONTAINER_OF(timer, struct relay, timer)->http, NULL);
}

/* After an early refusal, libcurl would wait for the rest of a body that nobody reads any more. */
static void note_received(struct relay *relay, size_t size) {
    relay->received += size;
    if (relay->received == relay->reply_size)
        timer_start(&relay->timer, 0, on_whole);
}

static void begin_reply(struct relay *relay, unsigned status) {
    static const char *const own[] = {"content-type", "date", "x-content-type-options",
                                      "x-request-id"};
    struct request *request = relay->request;
    const char *name, *type = json_get_string(relay->headers, "content-type");
    json_t *value;
    if (!parse_number(json_get_string(relay->headers, "content-length") ?: "", 10,
                      &relay->reply_size))
        relay->reply_size = SIZE_UNKNOWN;
    if (json_get_string(relay->headers, "x-request-id"))
        snprintf(request->id, sizeof request->id, "%s",
                 json_get_string(relay->headers, "x-request-id"));
    if (status == 204 || relay->reply_size == 0)
        reply_buffer(request, status, type, &(struct buffer){0});
    else
        reply_stream(request, status, type, relay->reply_size);
    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        json_object_del(relay->headers, own[i]);
    json_object_foreach (relay->headers, name, value)
        if (!is_hop_by_hop(name))
            reply_header(request, name, json_string_value(value));
    note_received(relay, 0);
}

static size_t take_header(char *data, size_t one, size_t size, void *userdata) {
    struct relay *relay = userdata;
    AUTO_FREE char *line = format_string("%.*s", (int)size, data);
    line[strcspn(line, "\r\n")] = '\0';
    char *value = line, *name = strsep(&value, ":");
    if (value)
        json_object_set_new(relay->headers, lower_case(name),
                            json_string_nocheck(value + strspn(value, " ")));
    else if (!*name && http_status(&relay->http) >= 200 && !request_is_answered(relay->request))
        begin_reply(relay, http_status(&relay->http));
    return size;
}

static size_t take_reply(char *data, size_t one, size_t size, void *userdata) {
    struct relay *relay = userdata;
    if (relay->is_rest && http_status(&relay->http) != 200)
        return 0;
    if (relay->is_full)
        return CURL_WRITEFUNC_PAUSE;
    relay->is_full = !stream_write(relay->request, data, size);
    note_received(relay, size);
    return size;
}

static void on_drained(struct request *request) {
    struct relay *relay = request->state;
    relay->is_full = false;
    set_pauses(relay);
}

static void on_closed(struct request *request) {
    AUTO_FREE struct relay *relay = request->state;
    http_end(&relay->http);
    timer_stop(&relay->timer);
    buffer_free(&relay->body);
    json_decref(relay->headers);
}

/* Takes the contents of `body`; with NULL, the client's own is passed on. */
static void start(struct request *request, const struct member *host, const struct buffer *body,
                  const char *position) {
    static const struct request_hooks hooks = {on_body, on_body_end, on_drained, on_closed};
    AUTO_BUFFER struct buffer target = {0};
    struct relay *relay = NEW(struct relay);
    *relay = (struct relay){.request = request,
                            .body = body ? *body : (struct buffer){0},
                            .body_has_ended = body != NULL,
                            .is_rest = position != NULL,
                            .headers = json_object()};
    memcpy(relay->host, host->name, sizeof relay->host);
    uint64_t size = body ? body->size : request_body_size(request);
    passed_target(request, NULL, &target);
    pass_prepare(&relay->http, request, host, target.data, 0);
    if (position) {
        http_add_header(&relay->http, PICK_UP_HEADER, position);
        peer_sign(&relay->http, PICK_UP_PROOF_HEADER);
    }
    CURL *easy = relay->http.easy;
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)equal(request->method, "HEAD"));
    if (size > 0) {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)size);
    }
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(easy, CURLOPT_READDATA, relay);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, relay);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_reply);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, relay);
    request_hook(request, &hooks, relay);
    request_hold(request, false);
    http_start(&relay->http, on_done);
}

void relay_request(struct request *request, const struct member *host) {
    struct buffer body = {0};
    if (request->body)
        json_append(&body, request->body);
    start(request, host, request->body ? &body : NULL, NULL);
}

void relay_rest_of_stream(struct request *request, const struct member *host,
                          const char *position) {
    struct buffer body = {0};
    if (request->dialect->unwrap)
        connect_append(&body, json_object());
    start(request, host, &body, position);
}
