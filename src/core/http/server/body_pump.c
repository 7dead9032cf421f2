#include "core/http/server/body_pump.h"

#include <fcntl.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"

#define BACKLOG_MAX (256 * KIB)

struct body_pump {
    struct request *request;
    int socket;
    sd_event_source *source;
    struct buffer backlog;
    bool has_all;
    const struct body_pump_hooks *hooks;
    void *userdata;
};

static void stop(struct body_pump *body_pump) {
    body_pump->source = sd_event_source_disable_unref(body_pump->source);
    close_fd(&body_pump->socket);
    buffer_free(&body_pump->backlog);
}

static void advance(struct body_pump *body_pump) {
    if (body_pump->socket >= 0 && (buffer_write(&body_pump->backlog, body_pump->socket) < 0 ||
                                   (body_pump->has_all && body_pump->backlog.size == 0))) {
        stop(body_pump);
        if (body_pump->hooks->fed)
            body_pump->hooks->fed(body_pump->request);
    }
    if (body_pump->source)
        sd_event_source_set_enabled(body_pump->source,
                                    body_pump->backlog.size > 0 ? SD_EVENT_ON : SD_EVENT_OFF);
    request_hold(body_pump->request, body_pump->backlog.size >= BACKLOG_MAX);
}

static int on_room(sd_event_source *source, int fd, uint32_t events, void *body_pump) {
    advance(body_pump);
    return 0;
}

static void on_body(struct request *request, const char *data, size_t size) {
    struct body_pump *body_pump = request->state;
    buffer_append(&body_pump->backlog, data, body_pump->socket < 0 ? 0 : size);
    advance(body_pump);
}

static void on_body_end(struct request *request) {
    struct body_pump *body_pump = request->state;
    body_pump->has_all = true;
    advance(body_pump);
}

static void on_closed(struct request *request) {
    AUTO_FREE struct body_pump *body_pump = request->state;
    body_pump->hooks->closed(body_pump->userdata, body_pump->socket >= 0);
    stop(body_pump);
}

void body_pump_begin(struct request *request, int socket, const struct body_pump_hooks *given,
                     void *userdata) {
    static const struct request_hooks hooks = {on_body, on_body_end, .closed = on_closed};
    struct body_pump *body_pump = NEW(struct body_pump);
    *body_pump = (struct body_pump){request, socket, .hooks = given, .userdata = userdata};
    fcntl(socket, F_SETFL, O_NONBLOCK);
    sd_event_add_io(loop(), &body_pump->source, socket, EPOLLOUT, on_room, body_pump);
    request_hook(request, &hooks, body_pump);
    advance(body_pump);
}
