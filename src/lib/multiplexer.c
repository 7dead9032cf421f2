#include "lib/multiplexer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/allocate.h"
#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/list.h"
#include "lib/poller.h"
#include "lib/random.h"

#define PIECE_BYTES (64 * KIB)
#define WINDOW_BYTES (256 * KIB)
#define MESSAGES_PER_TURN 16

enum kind {
    KIND_NOTICE,
    KIND_OPEN,
    KIND_DATA,
    KIND_CREDIT,
    KIND_CLOSE,
};

/* Checkpoints hold agents that speak this, so it only ever gains kinds and notices. */
struct header {
    uint64_t stream;
    uint32_t kind;
    uint32_t value; /* the notice, the bytes that follow, or the bytes of credit */
};

struct stream {
    struct link link;
    struct watch watch;
    uint64_t number;
    size_t credit, owed;   /* what it may send, and what it has written and not yet credited */
    struct buffer backlog; /* for its descriptor */
    bool is_closed_there;
};

static const struct multiplexer_owner *owner;
static struct link streams = LIST_INITIALIZER(streams);
static struct watch peer;
/* Whole messages for which the socket had no room. No stream is read meanwhile. */
static struct buffer unsent;

static bool is_keeper(void) {
    return !owner->on_stream;
}

static size_t size_of(const struct header *header) {
    return sizeof *header + (header->kind == KIND_DATA ? header->value : 0);
}

/* A connection that the core has closed is given up, even if what it sent has not been taken. */
static void rewatch(struct stream *stream) {
    bool reads = stream->credit > 0 && unsent.size == 0 && !stream->is_closed_there;
    watch_set(&stream->watch, (reads ? EPOLLIN : 0) | (stream->backlog.size > 0 ? EPOLLOUT : 0) |
                                  (is_keeper() ? EPOLLRDHUP : 0));
}

static void flush(void) {
    bool was_full = peer.events & EPOLLOUT;
    for (struct header header; unsent.size > 0; buffer_consume(&unsent, size_of(&header))) {
        memcpy(&header, unsent.data, sizeof header);
        if (send(peer.fd, unsent.data, size_of(&header), MSG_NOSIGNAL) < 0 && errno != EPIPE)
            break;
    }
    if (was_full == (unsent.size > 0) || peer.fd < 0)
        return;
    watch_set(&peer, EPOLLIN | (unsent.size > 0 ? EPOLLOUT : 0));
    LIST_FOR_EACH (struct stream, stream, &streams, link)
        rewatch(stream);
}

static void post(struct header header) {
    buffer_append(&unsent, &header, sizeof header);
    flush();
}

void multiplexer_notify(enum notice notice) {
    post((struct header){0, KIND_NOTICE, notice});
}

static void drop(struct stream *stream) {
    list_remove(&stream->link);
    if (!stream->is_closed_there)
        post((struct header){stream->number, KIND_CLOSE});
    watch_close(&stream->watch);
    buffer_free(&stream->backlog);
    free(stream);
}

/* If the reader has gone, its last words may still be there to read. */
static void deliver(struct stream *stream) {
    size_t before = stream->backlog.size;
    if (before > 0 && buffer_write(&stream->backlog, stream->watch.fd) < 0)
        buffer_free(&stream->backlog);
    stream->owed += before - stream->backlog.size;
    if (stream->is_closed_there && (stream->backlog.size == 0 || !is_keeper())) {
        drop(stream);
        return;
    }
    if (stream->owed >= WINDOW_BYTES / 2) {
        post((struct header){stream->number, KIND_CREDIT, stream->owed});
        stream->owed = 0;
    }
    rewatch(stream);
}

/* Returns false at the stream's end. */
static bool forward(struct stream *stream) {
    struct header header = {stream->number, KIND_DATA};
    char *message = buffer_reserve(&unsent, sizeof header + PIECE_BYTES);
    ssize_t count =
        read(stream->watch.fd, message + sizeof header, MIN(stream->credit, PIECE_BYTES));
    if (count <= 0)
        return count < 0 && errno == EAGAIN;
    stream->credit -= header.value = count;
    memcpy(message, &header, sizeof header);
    unsent.size += size_of(&header);
    flush();
    return true;
}

static void on_stream(struct watch *watch, uint32_t events) {
    struct stream *stream = CONTAINER_OF(watch, struct stream, watch);
    bool has_hung_up = events & (EPOLLHUP | EPOLLRDHUP | EPOLLERR);
    bool goes_on = watch->events & EPOLLIN ? !((events & EPOLLIN) || has_hung_up) || forward(stream)
                                           : !(has_hung_up && is_keeper());
    if (goes_on)
        deliver(stream);
    else
        drop(stream);
}

static void add(uint64_t number, int fd) {
    struct stream *stream = NEW(struct stream);
    *stream = (struct stream){
        .watch = {.fd = fd, .ready = on_stream}, .number = number, .credit = WINDOW_BYTES};
    list_append(&streams, &stream->link);
    rewatch(stream);
}

/* A restored agent may still speak of its last keeper's streams, so the numbers start anywhere. */
void multiplexer_open(int fd) {
    static uint64_t last;
    if (last == 0)
        random_bytes(&last, sizeof last);
    post((struct header){++last, KIND_OPEN});
    add(last, fd);
}

static void accept_stream(uint64_t number) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        post((struct header){number, KIND_CLOSE});
        return;
    }
    add(number, ends[0]);
    owner->on_stream(ends[1]);
}

static void take_notice(enum notice notice) {
    LIST_FOR_EACH (struct stream, stream, &streams, link)
        if (notice == NOTICE_STARTED && !is_keeper())
            drop(stream);
    owner->on_notice(notice);
}

static void take_for(struct stream *stream, const struct header *header, const char *data) {
    if (header->kind == KIND_DATA &&
        stream->backlog.size + stream->owed + header->value > WINDOW_BYTES) {
        drop(stream);
        return;
    }
    if (header->kind == KIND_DATA)
        buffer_append(&stream->backlog, data, header->value);
    if (header->kind == KIND_CREDIT)
        stream->credit = MIN(stream->credit + header->value, WINDOW_BYTES);
    stream->is_closed_there |= header->kind == KIND_CLOSE;
    deliver(stream);
}

static void take(const struct header *header, const char *data) {
    if (header->kind == KIND_NOTICE && header->value < NOTICE_COUNT) {
        take_notice(header->value);
    } else if (header->kind == KIND_OPEN && !is_keeper()) {
        accept_stream(header->stream);
    } else {
        LIST_FOR_EACH (struct stream, stream, &streams, link) {
            if (stream->number == header->stream) {
                take_for(stream, header, data);
                return;
            }
        }
    }
}

static void on_peer(struct watch *watch, uint32_t events) {
    static struct {
        struct header header;
        char data[PIECE_BYTES];
    } message;
    flush();
    for (int i = 0; i < MESSAGES_PER_TURN; i++) {
        ssize_t size = recv(watch->fd, &message, sizeof message, 0);
        if (size == 0)
            watch_close(watch);
        if (size <= 0)
            return;
        if ((size_t)size >= sizeof message.header && (size_t)size == size_of(&message.header))
            take(&message.header, message.data);
    }
}

int multiplexer_start(int socket, const struct multiplexer_owner *given) {
    owner = given;
    peer = (struct watch){.fd = socket, .ready = on_peer};
    return fcntl(socket, F_SETFL, O_NONBLOCK) < 0 ? -errno : watch_set(&peer, EPOLLIN);
}
