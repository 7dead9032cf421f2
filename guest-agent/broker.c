#include "guest-agent/broker.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>

#include "lib/cleanup.h"
#include "lib/io.h"
#include "mayfly/guest_link.h"

/* The next turn of the loop does the accepting. */
static void on_caller(struct watch *watch, uint32_t events) {
}

static struct watch listener = {.fd = -1, .ready = on_caller};

int broker_listen(struct failure *failure) {
    const struct sockaddr_in address = {AF_INET, htons(BROKER_PORT), {htonl(INADDR_LOOPBACK)}};
    if (listener.fd >= 0)
        return 0;
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return fail_errno(failure, "cannot listen for the broker's callers");
    listener.fd = take_fd(&fd);
    return 0;
}

static bool copy_some(int from, int to) {
    static char piece[AGENT_DATA_MAX];
    ssize_t size = read(from, piece, sizeof piece);
    return size > 0 && write_all(to, piece, size) == 0;
}

/* After the reply the connection has no frames. Nothing is sent until the broker has it, which one
 * byte says. A caller that has finished sending still waits for its answer. */
static _Noreturn void relay(struct connection *connection, int caller) {
    struct pollfd ends[] = {{STDIN_FILENO, POLLIN}, {STDOUT_FILENO, POLLIN}};
    dup2(connection->watch.fd, STDIN_FILENO);
    dup2(caller, STDOUT_FILENO);
    close_from(STDERR_FILENO + 1);
    fcntl(STDIN_FILENO, F_SETFL, 0);
    connection_reply(connection, json_object());
    bool is_open = write_all(STDIN_FILENO, connection->output.data, connection->output.size) == 0 &&
                   read(STDIN_FILENO, &(char){0}, 1) == 1;
    while (is_open && poll(ends, ARRAY_SIZE(ends), -1) > 0) {
        if (ends[0].revents)
            is_open = copy_some(STDIN_FILENO, STDOUT_FILENO);
        else if (!copy_some(STDOUT_FILENO, STDIN_FILENO))
            ends[1].fd = -1;
    }
    _exit(EXIT_SUCCESS);
}

static void await_caller(struct connection *connection) {
    AUTO_CLOSE int caller = accept4(listener.fd, NULL, NULL, SOCK_CLOEXEC);
    pid_t child = caller < 0 ? -1 : fork();
    if (child == 0)
        relay(connection, caller);
    /* Closes the agent's copy, and says nothing more. */
    if (child > 0) {
        buffer_consume(&connection->output, connection->output.size);
        connection->broken = true;
    }
    watch_set(&listener, EPOLLIN);
}

static void stop_waiting(struct connection *connection) {
    watch_set(&listener, 0);
}

void operation_broker(struct connection *connection, json_t *request) {
    static const struct conversation conversation = {.advance = await_caller, .end = stop_waiting};
    struct failure failure;
    if (broker_listen(&failure) < 0)
        connection_refuse(connection, &failure);
    else
        connection_converse(connection, &conversation, NULL);
}
