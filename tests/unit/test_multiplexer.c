/* This process is the keeper. A child is an agent that echoes each stream, after it has sent noise.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/io.h"
#include "lib/multiplexer.h"
#include "lib/poller.h"
#include "support.h"

#define STREAMS 12
#define STREAM_BYTES_MAX (1 * MIB)

struct stream {
    int fd;
    size_t size, sent, received;
};

static char pattern[STREAM_BYTES_MAX + STREAMS];
static bool is_ready;

static void *echo(void *userdata) {
    AUTO_CLOSE int fd = (int)(intptr_t)userdata;
    char data[5000];
    fcntl(fd, F_SETFL, 0);
    for (ssize_t size;
         (size = read(fd, data, sizeof data)) > 0 && write_all(fd, data, size) == 0;) {
    }
    return NULL;
}

static void on_stream(int fd) {
    pthread_t thread;
    pthread_create(&thread, NULL, echo, (void *)(intptr_t)fd); // NOLINT(performance-no-int-to-ptr)
    pthread_detach(thread);
}

static void on_notice(enum notice notice) {
    is_ready |= notice == NOTICE_READY;
}

static void turn(void) {
    poller_wait(1);
    poller_dispatch();
}

/* Headers with any stream, kind and size, and some cut short. None is a notice. */
static void send_noise(int socket) {
    for (int i = 0; i < 3000; i++) {
        uint32_t message[64] = {random_below(3), 0, 1 + random_below(6), random_below(241)};
        send(socket, message, random_below(2) ? 16 + message[3] : 1 + random_below(256), 0);
    }
}

static _Noreturn void be_agent(int socket) {
    static const struct multiplexer_owner agent = {on_notice, on_stream};
    send_noise(socket);
    if (poller_init() < 0 || multiplexer_start(socket, &agent) < 0)
        _exit(1);
    multiplexer_notify(NOTICE_READY);
    for (;;)
        turn();
}

static struct stream open_stream(void) {
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    multiplexer_open(ends[1]);
    return (struct stream){ends[0], 1 + random_below(STREAM_BYTES_MAX)};
}

static size_t offer(int fd, const char *data, size_t size) {
    ssize_t taken = write(fd, data, size);
    return MAX(taken, 0);
}

static void write_some(struct stream *stream, const char *data) {
    size_t size = random_below(100 * KIB);
    stream->sent += offer(stream->fd, data + stream->sent, MIN(stream->size - stream->sent, size));
}

static void read_some(struct stream *stream, const char *expected) {
    static char data[100 * KIB];
    ssize_t size = read(stream->fd, data, 1 + random_below(sizeof data));
    assert_true(size > 0 || (size < 0 && errno == EAGAIN));
    assert_memory_equal(data, expected + stream->received, MAX(size, 0));
    stream->received += MAX(size, 0);
}

static void each_stream_arrives_whole_beside_one_that_is_never_read(void **unused) {
    static const struct multiplexer_owner keeper = {on_notice};
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    signal(SIGPIPE, SIG_IGN);
    pid_t agent = fork();
    if (agent == 0)
        be_agent(ends[1]);
    assert_int_equal(poller_init() ?: multiplexer_start(ends[0], &keeper), 0);
    random_fill(pattern, sizeof pattern);
    struct stream streams[STREAMS], stalled = open_stream();
    for (size_t i = 0; i < STREAMS; i++)
        streams[i] = open_stream();

    for (size_t left = STREAMS; left > 0; turn()) {
        stalled.sent += offer(stalled.fd, pattern, 64 * KIB);
        size_t i = random_below(STREAMS);
        if (streams[i].fd < 0)
            continue;
        write_some(&streams[i], pattern + i);
        read_some(&streams[i], pattern + i);
        if (streams[i].received == streams[i].size) {
            close_fd(&streams[i].fd);
            left--;
        }
    }

    assert_true(is_ready);
    assert_true(stalled.sent < 4 * MIB);
    kill(agent, SIGKILL);
    waitpid(agent, NULL, 0);
}

UNIT_TESTS(TEST(each_stream_arrives_whole_beside_one_that_is_never_read))
