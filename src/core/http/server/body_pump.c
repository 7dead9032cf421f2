#include "core/http/server/body_pump.h"

#include <fcntl.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"

#define BACKLOG_MAX (256 * KIB)

struct feed {
    struct request *request;
    int socket;
    sd_event_source *source;
    struct buffer backlog;
    bool has_all;
    const struct feed_hooks *hooks;
    void *userdata;
};

static void stop(struct feed *feed) {
    feed->source = sd_event_source_disable_unref(feed->source);
    close_fd(&feed->socket);
    buffer_free(&feed->backlog);
}

static void advance(struct feed *feed) {
    if (feed->socket >= 0 && (buffer_write(&feed->backlog, feed->socket) < 0 ||
                              (feed->has_all && feed->backlog.size == 0))) {
        stop(feed);
        if (feed->hooks->fed)
            feed->hooks->fed(feed->request);
    }
    if (feed->source)
        sd_event_source_set_enabled(feed->source,
                                    feed->backlog.size > 0 ? SD_EVENT_ON : SD_EVENT_OFF);
    request_hold(feed->request, feed->backlog.size >= BACKLOG_MAX);
}

static int on_room(sd_event_source *source, int fd, uint32_t events, void *feed) {
    advance(feed);
    return 0;
}

static void on_body(struct request *request, const char *data, size_t size) {
    struct feed *feed = request->state;
    buffer_append(&feed->backlog, data, feed->socket < 0 ? 0 : size);
    advance(feed);
}

static void on_body_end(struct request *request) {
    struct feed *feed = request->state;
    feed->has_all = true;
    advance(feed);
}

static void on_closed(struct request *request) {
    AUTO_FREE struct feed *feed = request->state;
    feed->hooks->closed(feed->userdata, feed->socket >= 0);
    stop(feed);
}

void feed_begin(struct request *request, int socket, const struct feed_hooks *given,
                void *userdata) {
    static const struct request_hooks hooks = {on_body, on_body_end, .closed = on_closed};
    struct feed *feed = NEW(struct feed);
    *feed = (struct feed){request, socket, .hooks = given, .userdata = userdata};
    fcntl(socket, F_SETFL, O_NONBLOCK);
    sd_event_add_io(loop(), &feed->source, socket, EPOLLOUT, on_room, feed);
    request_hook(request, &hooks, feed);
    advance(feed);
}
