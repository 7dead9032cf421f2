/* The preview proxy, between a visitor, the core and a guest's server that the input plays. */
#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/egress/confine.h"
#include "lib/packet.h"
#include "mayfly/egress_protocol.h"
#include "stepper.h"
#include "support.h"

#define DOOR "previews"

static int core, listener, visitor = -1, tunnel = -1;

/* This takes the place of lib/egress/confine.c. */
void confine(const int *calls) {
}

static void tell(json_t *packet, int fd) {
    AUTO_JSON json_t *owned = packet;
    AUTO_FREE char *text = json_to_string(owned);
    CHECK(message_send(core, text, strlen(text), &(struct message_fds){{fd}, fd >= 0}) == 0);
}

static void configure(bool is_https) {
    tell(json_pack("{s:s, s:s, s:b}", "op", "configure", "domain", "p.test", "is_https", is_https),
         listener);
}

void fuzz_prepare(void) {
    static const char *const arguments[] = {"preview", NULL};
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    place_descriptor(ends[1], SERVICE_SOCKET_FD);
    core = ends[0];
    listener = listen_at(DOOR, SOCK_STREAM);
    program_launch(arguments);
}

/* Gives the proxy each socket that it asks for, or with `is_full` none. */
static void settle(bool is_full) {
    for (bool has_asked = true; has_asked;) {
        AUTO_JSON json_t *packet = NULL;
        program_step();
        has_asked = packet_receive(core, PACKET_BYTES_MAX, &packet, NULL) == 0;
        if (!has_asked || strcmp(json_get_string(packet, "op"), "connect") != 0)
            continue;
        int ends[2] = {-1, -1};
        CHECK(is_full || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
        tell(json_pack("{s:s}", "op", "socket"), ends[1]);
        close_fd(&ends[1]);
        close_fd(&tunnel);
        tunnel = ends[0];
    }
}

void fuzz(struct input *input) {
    struct input data = {""};
    bool is_full = false;
    configure(take_number(input, 1) == 's');
    visitor = connect_to(DOOR, SOCK_STREAM);
    for (int step; (step = take_step(input, &data)) >= 0;) {
        if (step == 'V' || step == 'G')
            send(step == 'V' ? visitor : tunnel, data.data, data.size, MSG_NOSIGNAL);
        else if (step == 'v' || step == 'g')
            shutdown(step == 'v' ? visitor : tunnel, SHUT_WR);
        is_full |= step == 'F';
        time_skipped += step == 'T' ? HOUR : 0;
        settle(is_full);
        read_pending(visitor, NULL);
        read_pending(tunnel, NULL);
    }
    /* Nothing outlasts its deadline. */
    time_skipped += 2 * HOUR;
    close_fd(&visitor);
    settle(true);
    time_skipped += 2 * HOUR;
    settle(true);
    read_pending(tunnel, NULL);
    CHECK(tunnel < 0 || recv(tunnel, &(char){0}, 1, 0) == 0 || errno != EAGAIN);
    close_fd(&tunnel);
}
