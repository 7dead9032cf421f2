#include "jailed/vmm/virtio/vsock_stream.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jailed/vmm/pages.h"
#include "lib/text.h"

#define SOCKET_EVENTS (EPOLLIN | EPOLLRDHUP | EPOLLET)
#define ANNOUNCE_EVERY (VSOCK_BUFFER_BYTES / 4)

void stream_open(struct vsock_stream *stream, int socket, uint32_t host_port,
                 void (*ready)(struct watch *watch, uint32_t events)) {
    *stream = (struct vsock_stream){
        .phase = STREAM_GREETING,
        .socket = {.fd = socket, .ready = ready},
        .host_port = host_port,
    };
    if (watch_set(&stream->socket, SOCKET_EVENTS) < 0)
        stream_free(stream);
}

static void hang_up(struct vsock_stream *stream) {
    watch_close(&stream->socket);
    if (stream->backlog)
        munmap(stream->backlog, VSOCK_BUFFER_BYTES);
    stream->backlog = NULL;
    stream->phase = STREAM_HANGING_UP;
}

void stream_free(struct vsock_stream *stream) {
    hang_up(stream);
    stream->phase = STREAM_FREE;
}

/* Takes the line alone: what follows it is for the guest. */
static void read_greeting(struct vsock_stream *stream) {
    char line[sizeof "CONNECT 4294967295\n"] = {0};
    ssize_t size = recv(stream->socket.fd, line, sizeof line - 1, MSG_PEEK);
    char *end = strchr(line, '\n');
    if (size < 0 ? errno == EAGAIN : !end && !stream->hung_up && (size_t)size < sizeof line - 1)
        return;

    uint64_t port;
    const char *digits = NULL;
    if (end && recv(stream->socket.fd, line, end - line + 1, 0) > 0) {
        *end = '\0';
        digits = after_prefix(line, "CONNECT ");
    }
    if (digits && parse_number(digits, 10, &port) && port <= UINT32_MAX) {
        stream->guest_port = port;
        stream->phase = STREAM_CALLING;
    } else {
        stream_free(stream);
    }
}

static uint32_t backlog_size(const struct vsock_stream *stream) {
    return stream->received - stream->forwarded;
}

/* The ring's `size` bytes from the running count `start`. */
static struct scatter backlog_range(const struct vsock_stream *stream, uint32_t start,
                                    size_t size) {
    size_t position = start % VSOCK_BUFFER_BYTES;
    size_t before_wrap = MIN(size, VSOCK_BUFFER_BYTES - position);
    return (struct scatter){
        .parts = {{stream->backlog + position, before_wrap}, {stream->backlog, size - before_wrap}},
        .count = 2,
        .size = size,
    };
}

/* Writes what the host's socket takes. Returns false, having hung up, if the host has gone. */
static bool forward(struct vsock_stream *stream, const struct scatter *data) {
    struct msghdr message = {.msg_iov = (struct iovec *)data->parts, .msg_iovlen = data->count};
    ssize_t count = sendmsg(stream->socket.fd, &message, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) {
        hang_up(stream);
        return false;
    }
    stream->forwarded += MAX(count, 0);
    return true;
}

static void watch_backlog(struct vsock_stream *stream) {
    bool empty = backlog_size(stream) == 0;
    if ((empty && stream->phase == STREAM_FLUSHING) ||
        watch_set(&stream->socket, SOCKET_EVENTS | (empty ? 0 : EPOLLOUT)) < 0)
        hang_up(stream);
}

void stream_on_socket(struct vsock_stream *stream, uint32_t events) {
    stream->hung_up |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    stream->readable |= (events & EPOLLIN) || stream->hung_up;

    if (stream->phase == STREAM_GREETING) {
        read_greeting(stream);
    } else if (stream->phase == STREAM_CALLING && stream->hung_up) {
        stream_free(stream);
    } else if (stream->phase == STREAM_RINGING && stream->hung_up) {
        hang_up(stream);
    } else if (stream->backlog && backlog_size(stream) > 0) {
        struct scatter waiting = backlog_range(stream, stream->forwarded, backlog_size(stream));
        if (forward(stream, &waiting))
            watch_backlog(stream);
    }
}

static void receive_data(struct vsock_stream *stream, const struct scatter *payload) {
    if (payload->size > VSOCK_BUFFER_BYTES - backlog_size(stream)) {
        hang_up(stream); /* the guest ignored its credit */
        return;
    }

    bool must_queue = backlog_size(stream) > 0;
    stream->received += payload->size;
    if (!must_queue && !forward(stream, payload))
        return;
    size_t left = MIN(backlog_size(stream), payload->size);
    if (left == 0)
        return;

    if (!stream->backlog)
        stream->backlog = map_pages(VSOCK_BUFFER_BYTES);
    if (!stream->backlog) {
        hang_up(stream);
        return;
    }
    struct scatter room = backlog_range(stream, stream->received - left, left);
    size_t offset = payload->size - left;
    for (int i = 0; i < room.count; i++)
        offset += scatter_read(payload, offset, room.parts[i].iov_base, room.parts[i].iov_len);
    watch_backlog(stream);
}

void stream_receive(struct vsock_stream *stream, const struct virtio_vsock_hdr *header,
                    const struct scatter *payload) {
    stream->guest_consumed = header->fwd_cnt;
    stream->guest_capacity = header->buf_alloc;

    if (stream->phase == STREAM_RINGING) {
        if (header->op == VIRTIO_VSOCK_OP_RESPONSE)
            stream->phase = STREAM_OPEN;
        else
            hang_up(stream);
        return;
    }
    if (stream->phase != STREAM_OPEN)
        return;

    switch (header->op) {
    case VIRTIO_VSOCK_OP_RW:
        receive_data(stream, payload);
        break;
    case VIRTIO_VSOCK_OP_CREDIT_REQUEST:
        stream->credit_requested = true;
        break;
    case VIRTIO_VSOCK_OP_CREDIT_UPDATE:
        break;
    default: /* a shutdown of either half, a reset, or nonsense */
        stream->phase = STREAM_FLUSHING;
        watch_backlog(stream);
    }
}

static uint32_t guest_credit(const struct vsock_stream *stream) {
    uint32_t in_flight = stream->sent - stream->guest_consumed;
    return stream->guest_capacity > in_flight ? stream->guest_capacity - in_flight : 0;
}

static bool owes_credit(const struct vsock_stream *stream) {
    return stream->credit_requested || stream->forwarded - stream->announced >= ANNOUNCE_EVERY;
}

static bool can_send_data(const struct vsock_stream *stream) {
    return stream->readable && guest_credit(stream) > 0;
}

bool stream_has_packet(const struct vsock_stream *stream) {
    return stream->phase == STREAM_CALLING || stream->phase == STREAM_HANGING_UP ||
           (stream->phase == STREAM_OPEN && (can_send_data(stream) || owes_credit(stream)));
}

/* Reads from the host straight into the guest's buffer. */
static uint32_t fetch_data(struct vsock_stream *stream, const struct scatter *room) {
    struct scatter allowed;
    scatter_slice(room, 0, MIN(guest_credit(stream), VSOCK_PACKET_MAX), &allowed);
    ssize_t count = readv(stream->socket.fd, allowed.parts, allowed.count);
    if (count == 0 || (count < 0 && errno != EAGAIN)) {
        hang_up(stream);
        return 0;
    }
    stream->is_busy = count == (ssize_t)allowed.size;
    if (!stream->is_busy && !stream->hung_up)
        stream->readable = false;
    stream->sent += MAX(count, 0);
    return MAX(count, 0);
}

bool stream_make_packet(struct vsock_stream *stream, const struct scatter *room,
                        struct virtio_vsock_hdr *header) {
    header->len =
        stream->phase == STREAM_OPEN && can_send_data(stream) ? fetch_data(stream, room) : 0;
    if (header->len > 0) {
        header->op = VIRTIO_VSOCK_OP_RW;
    } else if (stream->phase == STREAM_CALLING) {
        header->op = VIRTIO_VSOCK_OP_REQUEST;
        stream->phase = STREAM_RINGING;
    } else if (stream->phase == STREAM_HANGING_UP) {
        header->op = VIRTIO_VSOCK_OP_RST;
        stream_free(stream);
    } else if (owes_credit(stream)) {
        header->op = VIRTIO_VSOCK_OP_CREDIT_UPDATE;
    } else {
        return false;
    }

    header->src_port = stream->host_port;
    header->dst_port = stream->guest_port;
    header->buf_alloc = VSOCK_BUFFER_BYTES;
    header->fwd_cnt = stream->announced = stream->forwarded;
    stream->credit_requested = false;
    return true;
}
