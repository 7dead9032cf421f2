#include "guest-agent/files/channel.h"

#include <endian.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/time.h>

#include "guest-agent/affinity.h"
#include "lib/cleanup.h"
#include "lib/io.h"

#define CHANNEL_FD 3

static struct buffer incoming, outgoing;
static volatile sig_atomic_t sending;
static bool ended;

static void on_timer(int signal) {
    int saved = errno;
    struct frame_header heartbeat = {.kind = htole32(FRAME_HEARTBEAT)};
    if (!sending)
        write_all(CHANNEL_FD, &heartbeat, sizeof heartbeat);
    errno = saved;
}

static void channel_open(int fd, struct buffer input) {
    dup2(fd, CHANNEL_FD);
    close_from(CHANNEL_FD + 1);
    fcntl(CHANNEL_FD, F_SETFL, 0);
    incoming = input;

    const struct timeval period = {AGENT_HEARTBEAT_MS / 1000, AGENT_HEARTBEAT_MS % 1000 * 1000L};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

static int flush(void) {
    sending = true;
    int result = write_all(CHANNEL_FD, outgoing.data, outgoing.size);
    sending = false;
    buffer_consume(&outgoing, outgoing.size);
    return result;
}

int channel_reply(json_t *reply) {
    frame_append_json(&outgoing, FRAME_REPLY, reply);
    json_decref(reply);
    return flush();
}

void channel_serve(struct connection *connection, const json_t *request,
                   int (*serve)(const json_t *request, struct failure *failure)) {
    struct failure failure = {0};
    pid_t child = fork();
    if (child < 0) {
        fail_errno(&failure, "cannot start a process for the request");
        connection_refuse(connection, &failure);
    } else if (child > 0) {
        connection->broken = true; /* closes the agent's copy, and says nothing */
    } else {
        affinity_allow_all_cpus();
        channel_open(connection->watch.fd, connection->input);
        /* An error with no text means that the core has gone. */
        if (serve(request, &failure) < 0 && failure.error) {
            refusal_append(&outgoing, &failure);
            flush();
        }
        _exit(EXIT_SUCCESS);
    }
}

int channel_send(const void *data, size_t size) {
    frame_append_data(&outgoing, data, size);
    return flush();
}

int channel_end(void) {
    frame_append(&outgoing, &(struct frame){.kind = FRAME_END});
    return flush();
}

void channel_leave(void) {
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    close(CHANNEL_FD);
}

ssize_t channel_receive(const void **ret_data) {
    while (!ended) {
        struct frame frame;
        int result = frame_take(&incoming, 0, &frame);
        if (result < 0 || (result == 0 && buffer_read(&incoming, CHANNEL_FD, AGENT_DATA_MAX) <= 0))
            return -EPIPE;
        if (result > 0 && frame.size > 0) {
            *ret_data = frame.data;
            return (ssize_t)frame.size;
        }
        ended = result > 0 && frame.kind == FRAME_END;
    }
    return 0;
}

int channel_receive_into(int fd) {
    for (;;) {
        const void *data;
        ssize_t size = channel_receive(&data);
        int result = size <= 0 ? (int)size : write_all(fd, data, size);
        if (size <= 0 || result < 0)
            return result;
    }
}

bool channel_await(int fd) {
    struct pollfd waits[] = {{CHANNEL_FD, POLLIN}, {fd, POLLIN}};
    return TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1)) > 0 && !waits[0].revents;
}
