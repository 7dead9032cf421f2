#include "core/http/server/shards.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/allocate.h"
#include "lib/list.h"
#include "lib/loop.h"

#define CONNECTIONS_PER_LANE 32
#define ACCEPTS_AT_ONCE 16
/* When the host is short of descriptors or memory. */
#define REST (100 * MILLISECOND)
/* A connection that has been idle for less is not closed to make room. */
#define GRACE SECOND

struct lane {
    struct link link;
    struct MHD_Daemon *daemon;
    struct timer timer;
    unsigned connections;
};

struct caller {
    struct link link;
    struct lane *lane;
    int socket;
    uint64_t idle_since;
};

static struct link lanes = LIST_INITIALIZER(lanes), idlers = LIST_INITIALIZER(idlers);
static daemon_maker *make_daemon;
static sd_event_source *door;
static struct timer rest;
static unsigned connections, connections_max;

static void run(struct timer *timer) {
    struct lane *lane = CONTAINER_OF(timer, struct lane, timer);
    timer_stop(timer);
    MHD_run(lane->daemon);
    MHD_UNSIGNED_LONG_LONG milliseconds;
    /* If the timer runs again, a connection was resumed meanwhile. */
    if (!timer_is_running(timer) && MHD_get_timeout(lane->daemon, &milliseconds) == MHD_YES)
        timer_start(timer, milliseconds * MILLISECOND, run);
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *lane) {
    run(&((struct lane *)lane)->timer);
    return 0;
}

static struct caller *caller_on(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void lane_wake(struct MHD_Connection *connection) {
    timer_start(&caller_on(connection)->lane->timer, 0, run);
}

static void note_idle(struct caller *caller) {
    caller->idle_since = monotonic_now();
    list_append(&idlers, &caller->link);
}

void lane_note_work(struct MHD_Connection *connection, bool has_work) {
    list_remove(&caller_on(connection)->link);
    if (!has_work)
        note_idle(caller_on(connection));
}

static void open_door(struct timer *unused) {
    timer_stop(&rest);
    sd_event_source_set_enabled(door, SD_EVENT_ON);
}

/* Or clients with no token could hold every connection, by sending a byte now and then. */
static void make_room(void) {
    struct caller *oldest = LIST_FIRST(&idlers, struct caller, link);
    if (oldest && monotonic_now() - oldest->idle_since >= GRACE) {
        list_remove(&oldest->link);
        shutdown(oldest->socket, SHUT_RDWR);
    }
    sd_event_source_set_enabled(door, SD_EVENT_OFF);
    timer_start(&rest, REST, open_door);
}

static void on_connection(void *userdata, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode code) {
    struct lane *lane = userdata;
    bool has_started = code == MHD_CONNECTION_NOTIFY_STARTED;
    struct caller *caller = *context = has_started ? NEW(struct caller) : *context;
    lane->connections += has_started ? 1 : -1;
    connections += has_started ? 1 : -1;
    if (has_started) {
        caller->lane = lane;
        caller->socket =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        note_idle(caller);
        return;
    }
    list_remove(&caller->link);
    free(caller);
    open_door(NULL);
}

static struct lane *add_lane(void) {
    struct lane *lane = NEW(struct lane);
    const struct MHD_OptionItem options[] = {
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, lane}, {MHD_OPTION_END}};
    lane->daemon = make_daemon(options);
    if (lane->daemon &&
        sd_event_add_io(loop(), NULL,
                        MHD_get_daemon_info(lane->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                        EPOLLIN, on_ready, lane) >= 0) {
        list_append(&lanes, &lane->link);
        return lane;
    }
    if (lane->daemon)
        MHD_stop_daemon(lane->daemon);
    free(lane);
    return NULL;
}

static struct lane *lane_with_room(void) {
    struct lane *emptiest = LIST_FIRST(&lanes, struct lane, link);
    LIST_FOR_EACH (struct lane, lane, &lanes, link)
        if (lane->connections < emptiest->connections)
            emptiest = lane;
    return emptiest->connections < CONNECTIONS_PER_LANE ? emptiest : add_lane() ?: emptiest;
}

static int on_callers(sd_event_source *source, int listener, uint32_t events, void *unused) {
    if (connections >= connections_max)
        make_room();
    for (unsigned i = 0; i < ACCEPTS_AT_ONCE && connections < connections_max; i++) {
        struct sockaddr_storage address;
        socklen_t size = sizeof address;
        int fd =
            accept4(listener, (struct sockaddr *)&address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            if (errno != EAGAIN && errno != ECONNABORTED)
                make_room();
            break;
        }
        struct lane *lane = lane_with_room();
        /* It closes one that it cannot take. */
        MHD_add_connection(lane->daemon, fd, (struct sockaddr *)&address, size);
        timer_start(&lane->timer, 0, run);
    }
    return 0;
}

int lanes_start(int listener, unsigned max_connections, daemon_maker *make,
                struct failure *failure) {
    make_daemon = make;
    connections_max = max_connections;
    if (!add_lane())
        return fail(failure, -EIO, "cannot start the HTTP server");
    int result = sd_event_add_io(loop(), &door, listener, EPOLLIN, on_callers, NULL);
    return result < 0 ? fail_because(failure, result, "cannot watch for connections") : 0;
}
