#include "core/http/server/shards.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/allocate.h"
#include "lib/list.h"
#include "lib/loop.h"

#define CONNECTIONS_PER_SHARD 32
/* Strangers may have one part in this many of the connections. */
#define PREVIEWS_PART 2
#define ACCEPTS_AT_ONCE 16
/* When the host is short of descriptors or memory. */
#define REST (100 * MILLISECOND)
/* A connection that has been idle for less is not closed to make room. */
#define GRACE SECOND

struct shard {
    struct link link;
    struct MHD_Daemon *daemon;
    struct timer timer;
    unsigned connections;
    bool is_for_previews;
};

struct caller {
    struct link link;
    struct shard *shard;
    int socket;
    uint64_t idle_since;
};

static struct link shards = LIST_INITIALIZER(shards), idlers = LIST_INITIALIZER(idlers);
static daemon_maker *make_daemon;
static sd_event_source *door;
static struct timer rest;
static unsigned connections, preview_connections, connections_max;

static void run(struct timer *timer) {
    struct shard *shard = CONTAINER_OF(timer, struct shard, timer);
    timer_stop(timer);
    MHD_run(shard->daemon);
    MHD_UNSIGNED_LONG_LONG milliseconds;
    /* If the timer runs again, a connection was resumed meanwhile. */
    if (!timer_is_running(timer) && MHD_get_timeout(shard->daemon, &milliseconds) == MHD_YES)
        timer_start(timer, milliseconds * MILLISECOND, run);
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *shard) {
    run(&((struct shard *)shard)->timer);
    return 0;
}

static struct caller *caller_on(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void shard_wake(struct MHD_Connection *connection) {
    timer_start(&caller_on(connection)->shard->timer, 0, run);
}

static void note_idle(struct caller *caller) {
    caller->idle_since = monotonic_now();
    list_append(&idlers, &caller->link);
}

void shard_note_work(struct MHD_Connection *connection, bool has_work) {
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
    struct shard *shard = userdata;
    bool has_started = code == MHD_CONNECTION_NOTIFY_STARTED;
    struct caller *caller = *context = has_started ? NEW(struct caller) : *context;
    shard->connections += has_started ? 1 : -1;
    connections += has_started ? 1 : -1;
    preview_connections += !shard->is_for_previews ? 0 : has_started ? 1 : -1;
    if (has_started) {
        caller->shard = shard;
        caller->socket =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        note_idle(caller);
        return;
    }
    list_remove(&caller->link);
    free(caller);
    open_door(NULL);
}

static struct shard *add_shard(bool is_for_previews) {
    struct shard *shard = NEW(struct shard);
    shard->is_for_previews = is_for_previews;
    const struct MHD_OptionItem options[] = {
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, shard}, {MHD_OPTION_END}};
    shard->daemon = make_daemon(options, is_for_previews);
    if (shard->daemon &&
        sd_event_add_io(loop(), NULL,
                        MHD_get_daemon_info(shard->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                        EPOLLIN, on_ready, shard) >= 0) {
        list_append(&shards, &shard->link);
        return shard;
    }
    if (shard->daemon)
        MHD_stop_daemon(shard->daemon);
    free(shard);
    return NULL;
}

/* Each kind has one from the start. */
static struct shard *shard_with_room(bool is_for_previews) {
    struct shard *emptiest = NULL;
    LIST_FOR_EACH (struct shard, shard, &shards, link)
        if (shard->is_for_previews == is_for_previews &&
            (!emptiest || shard->connections < emptiest->connections))
            emptiest = shard;
    return emptiest && emptiest->connections < CONNECTIONS_PER_SHARD ? emptiest : add_shard(is_for_previews) ?: emptiest;
}

/* The library closes one that it cannot take. */
static void take(int socket, bool is_for_previews, const struct sockaddr_storage *address,
                 socklen_t size) {
    struct shard *shard = shard_with_room(is_for_previews);
    MHD_add_connection(shard->daemon, socket, (const struct sockaddr *)address, size);
    timer_start(&shard->timer, 0, run);
}

bool shards_add_preview(int socket) {
    if (preview_connections >= connections_max / PREVIEWS_PART) {
        close(socket);
        return false;
    }
    take(socket, true, &(struct sockaddr_storage){AF_UNIX}, sizeof(sa_family_t));
    return true;
}

bool shard_is_for_previews(struct MHD_Connection *connection) {
    return caller_on(connection)->shard->is_for_previews;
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
        take(fd, false, &address, size);
    }
    return 0;
}

int shards_start(int listener, unsigned max_connections, daemon_maker *make,
                 struct failure *failure) {
    make_daemon = make;
    connections_max = max_connections;
    if (!add_shard(false) || !add_shard(true))
        return fail(failure, -EIO, "cannot start the HTTP server");
    int result = sd_event_add_io(loop(), &door, listener, EPOLLIN, on_callers, NULL);
    return result < 0 ? fail_because(failure, result, "cannot watch for connections") : 0;
}
