#include "core/sandbox/channel.h"

#include <fcntl.h>

#include "lib/allocate.h"
#include "lib/bucket.h"
#include "lib/cleanup.h"
#include "lib/loop.h"
#include "lib/packet.h"
#include "lib/wait.h"

/* A peer that lets more than this pile up is not reading. */
#define BACKLOG_MAX 8192
#define BURST (2 * SECOND)

struct channel {
    const struct channel_handler *handler;
    void *userdata;
    int fd;
    sd_event_source *source;
    struct packet_queue outgoing;
    struct link questions;
    json_int_t asked;
    struct bucket ration;
    struct timer timer; /* for a rest, or for the news of its loss */
    bool is_lost, is_closed, is_in_callback, is_unrationed;
};

struct question {
    struct link link;
    json_int_t id;
    struct timer timer;
    reply_callback *callback;
    void *userdata;
};

static void settle(struct question *question, json_t *reply, int socket) {
    list_remove(&question->link);
    timer_stop(&question->timer);
    question->callback(question->userdata, reply, socket);
    free(question);
}

static void disconnect(struct channel *channel) {
    channel->is_lost = true;
    channel->source = sd_event_source_disable_unref(channel->source);
    close_fd(&channel->fd);
    packet_queue_clear(&channel->outgoing);
}

void channel_close(struct channel **pointer) {
    struct channel *channel = *pointer;
    if (!channel)
        return;
    *pointer = NULL;
    channel->is_closed = true;
    disconnect(channel);
    timer_stop(&channel->timer);
    for (struct question *question;
         (question = LIST_FIRST(&channel->questions, struct question, link));)
        settle(question, NULL, -1);
    if (!channel->is_in_callback)
        free(channel);
}

static void on_timer(struct timer *timer);

static void lose(struct channel *channel) {
    disconnect(channel);
    timer_start(&channel->timer, 0, on_timer);
}

/* If the peer has gone, what it sent first is still there to read. */
static void update(struct channel *channel) {
    if (channel->is_lost)
        return;
    if (packet_flush(&channel->outgoing, channel->fd) == -EPIPE)
        packet_queue_clear(&channel->outgoing);
    bool is_resting = timer_is_running(&channel->timer);
    sd_event_source_set_io_events(channel->source,
                                  EPOLLIN | (channel->outgoing.count > 0 ? EPOLLOUT : 0));
    sd_event_source_set_enabled(channel->source, is_resting ? SD_EVENT_OFF : SD_EVENT_ON);
    if (channel->outgoing.count > BACKLOG_MAX)
        lose(channel);
}

static void on_timer(struct timer *timer) {
    struct channel *channel = CONTAINER_OF(timer, struct channel, timer);
    if (channel->is_lost)
        channel->handler->lost(channel->userdata);
    else
        update(channel);
}

static void take(struct channel *channel, json_t *packet, struct message_fds *fds) {
    if (json_object_get(packet, "op")) {
        if (channel->handler->request)
            channel->handler->request(channel->userdata, packet);
        return;
    }
    LIST_FOR_EACH (struct question, question, &channel->questions, link) {
        if (question->id == json_get_integer(packet, "id")) {
            settle(question, packet,
                   fds->count > 0   ? take_fd(&fds->fds[0])
                   : fds->were_lost ? -EMFILE
                                    : -1);
            return;
        }
    }
}

/* One packet for each turn of the loop. */
static int on_socket(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    struct channel *channel = userdata;
    const struct channel_handler *handler = channel->handler;
    AUTO_JSON json_t *packet = NULL;
    struct message_fds fds = {0};
    int result =
        packet_receive(fd, handler->packet_max, &packet, handler->takes_sockets ? &fds : NULL);
    if (result < 0 && result != -EAGAIN) {
        lose(channel);
        return 0;
    }
    if (result == 0 && handler->packets_per_s > 0 && !channel->is_unrationed) {
        bucket_take(&channel->ration, monotonic_now(), 1, handler->packets_per_s);
        uint64_t wait = bucket_wait(&channel->ration, monotonic_now(), BURST);
        if (wait > 0)
            timer_start(&channel->timer, wait, on_timer);
    }
    channel->is_in_callback = true;
    if (result == 0)
        take(channel, packet, &fds);
    channel->is_in_callback = false;
    message_fds_close(&fds);
    if (channel->is_closed)
        free(channel);
    else
        update(channel);
    return 0;
}

struct channel *channel_open(int socket, const struct channel_handler *handler, void *userdata) {
    struct channel *channel = NEW(struct channel);
    *channel = (struct channel){handler, userdata, socket};
    packet_queue_init(&channel->outgoing);
    list_init(&channel->questions);
    if (fcntl(socket, F_SETFL, O_NONBLOCK) < 0 ||
        sd_event_add_io(loop(), &channel->source, socket, EPOLLIN, on_socket, channel) < 0)
        lose(channel);
    return channel;
}

void channel_lift_ration(struct channel *channel) {
    channel->is_unrationed = true;
    if (!channel->is_lost)
        timer_stop(&channel->timer);
    update(channel);
}

void channel_send(struct channel *channel, json_t *packet, const struct message_fds *fds) {
    packet_push(&channel->outgoing, packet, fds);
    if (channel->is_lost)
        packet_queue_clear(&channel->outgoing);
    update(channel);
}

static void on_no_reply(struct timer *timer) {
    settle(CONTAINER_OF(timer, struct question, timer), NULL, -1);
}

void channel_ask(struct channel *channel, json_t *packet, const struct message_fds *fds,
                 uint64_t patience, reply_callback *callback, void *userdata) {
    struct question *question = NEW(struct question);
    *question =
        (struct question){.id = ++channel->asked, .callback = callback, .userdata = userdata};
    list_append(&channel->questions, &question->link);
    timer_start(&question->timer, channel->is_lost ? 0 : patience, on_no_reply);
    json_object_set_new(packet, "id", json_integer(question->id));
    channel_send(channel, packet, fds);
}

void future_set_reply(void *future, json_t *reply, int socket) {
    close_fd(&socket);
    future_set_json(future, reply, NULL);
}
