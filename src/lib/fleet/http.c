#include "lib/fleet/http.h"

#include <sys/epoll.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/settings.h"
#include "lib/loop.h"

#define CONNECT_PATIENCE_MS 1500L
#define KEEP_ALIVE_S 5L
#define IDLE_CONNECTIONS_MAX 256L
#define REPLY_BYTES_MAX (64 * MIB)

struct fetch {
    struct http http;
    struct buffer reply;
    http_callback *callback;
    void *userdata;
};

static CURLM *multi;
static struct timer timeout_timer;

static void finish(CURL *easy, CURLcode code) {
    struct http *http = NULL;
    long sent = 0;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &http);
    curl_easy_getinfo(easy, CURLINFO_REQUEST_SIZE, &sent);
    struct failure failure;
    fail(&failure, sent > 0 ? -EHOSTUNREACH : -ECONNREFUSED, "%s",
         *http->error ? http->error : curl_easy_strerror(code));
    http->done(http, code == CURLE_OK ? NULL : &failure);
}

static void advance(curl_socket_t socket, int events) {
    int count;
    curl_multi_socket_action(multi, socket, events, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(multi, &count));)
        finish(message->easy_handle, message->data.result);
}

static int on_ready(sd_event_source *source, int socket, uint32_t events, void *unused) {
    advance(socket, (events & (EPOLLIN | EPOLLHUP) ? CURL_CSELECT_IN : 0) |
                        (events & EPOLLOUT ? CURL_CSELECT_OUT : 0) |
                        (events & EPOLLERR ? CURL_CSELECT_ERR : 0));
    return 0;
}

/* A socket that cannot be watched ends by its call's timeout. */
static int watch_socket(CURL *easy, curl_socket_t socket, int what, void *unused, void *userdata) {
    sd_event_source *source = userdata;
    uint32_t events = (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0);
    if (what == CURL_POLL_REMOVE)
        sd_event_source_disable_unref(source);
    else if (source)
        sd_event_source_set_io_events(source, events);
    else if (sd_event_add_io(loop(), &source, socket, events, on_ready, NULL) >= 0)
        curl_multi_assign(multi, socket, source);
    return 0;
}

static void on_timeout(struct timer *timer) {
    advance(CURL_SOCKET_TIMEOUT, 0);
}

static int set_timeout(CURLM *unused, long milliseconds, void *userdata) {
    if (milliseconds < 0)
        timer_stop(&timeout_timer);
    else
        timer_start(&timeout_timer, milliseconds * MILLISECOND, on_timeout);
    return 0;
}

void http_wake(void) {
    timer_start(&timeout_timer, 0, on_timeout);
}

static void make_multi(void) {
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(multi = curl_multi_init()))
        abort();
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timeout);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, IDLE_CONNECTIONS_MAX);
}

void http_prepare(struct http *http, const char *origin, const char *path, uint64_t timeout) {
    if (!multi)
        make_multi();
    *http = (struct http){curl_easy_init()};
    CURL *easy = http->easy;
    if (!easy)
        abort();
    AUTO_FREE char *url = format_string("%s%s", origin, path);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* or the loop would wait for the resolver */
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_PATIENCE_MS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(timeout / MILLISECOND));
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, KEEP_ALIVE_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, KEEP_ALIVE_S);
    const struct buffer *roots = &fleet_files()->roots;
    if (roots->size > 0) {
        curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB,
                         (&(struct curl_blob){roots->data, roots->size, CURL_BLOB_COPY}));
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    http_add_header(http, "Expect", NULL);
}

/* Without a value, libcurl leaves out its own. */
void http_add_header(struct http *http, const char *name, const char *value) {
    AUTO_FREE char *line =
        format_string("%s%s%s", name, value && !*value ? ";" : ": ", value ?: "");
    if (!(http->headers = curl_slist_append(http->headers, line)))
        abort();
}

void http_set_body(struct http *http, const json_t *body) {
    AUTO_FREE char *text = json_to_string(body);
    curl_easy_setopt(http->easy, CURLOPT_COPYPOSTFIELDS, text);
}

void http_start(struct http *http, void (*done)(struct http *http, const struct failure *failure)) {
    http->done = done;
    curl_easy_setopt(http->easy, CURLOPT_PRIVATE, http);
    curl_easy_setopt(http->easy, CURLOPT_ERRORBUFFER, http->error);
    curl_easy_setopt(http->easy, CURLOPT_HTTPHEADER, http->headers);
    if (curl_multi_add_handle(multi, http->easy) != CURLM_OK)
        abort();
}

unsigned http_status(const struct http *http) {
    long status = 0;
    curl_easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

void http_end(struct http *http) {
    if (!http->easy)
        return;
    curl_multi_remove_handle(multi, http->easy);
    curl_easy_cleanup(http->easy);
    curl_slist_free_all(http->headers);
    *http = (struct http){0};
}

static size_t collect(char *data, size_t one, size_t size, void *reply) {
    if (((struct buffer *)reply)->size + size > REPLY_BYTES_MAX)
        return 0;
    buffer_append(reply, data, size);
    return size;
}

static void on_fetched(struct http *http, const struct failure *failure) {
    AUTO_FREE struct fetch *fetch = CONTAINER_OF(http, struct fetch, http);
    unsigned status = http_status(http);
    AUTO_JSON json_t *reply =
        failure ? NULL : json_loadb(fetch->reply.data ?: "", fetch->reply.size, 0, NULL);
    http_end(http);
    buffer_free(&fetch->reply);
    fetch->callback(fetch->userdata, status, reply, failure);
}

void http_fetch(struct http *prepared, http_callback *callback, void *userdata) {
    struct fetch *fetch = NEW(struct fetch);
    *fetch = (struct fetch){*prepared, .callback = callback, .userdata = userdata};
    curl_easy_setopt(fetch->http.easy, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(fetch->http.easy, CURLOPT_WRITEDATA, &fetch->reply);
    http_start(&fetch->http, on_fetched);
}
