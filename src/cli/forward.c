/* preview and port-forward. Each forwarded connection has a thread, and a tunnel of its own. */
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>

#include "cli/calls.h"
#include "cli/commands.h"
#include "cli/table.h"
#include "cli/tunnel.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"

#define PORTS_MAX 64
#define SESSION_CHECK_MS 5000

struct connection {
    const char *session_id;
    unsigned port;
    int socket;
};

static void *serve(void *userdata) {
    AUTO_FREE struct connection *connection = userdata;
    AUTO_CLOSE int socket = connection->socket;
    struct client client = {0};
    struct failure failure;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (client_open(&client, &failure) < 0 ||
        tunnel_carry(&client, connection->session_id, connection->port, socket, &failure) < 0)
        log_warning("port %u: %s", connection->port, failure.text);
    client_close(&client);
    return NULL;
}

static void take_connection(int listener, const char *session_id, unsigned port) {
    struct connection *connection = NEW(struct connection);
    *connection =
        (struct connection){session_id, port, accept4(listener, NULL, NULL, SOCK_CLOEXEC)};
    pthread_t thread;
    if (connection->socket >= 0 && pthread_create(&thread, NULL, serve, connection) == 0) {
        pthread_detach(thread);
        return;
    }
    log_warning("cannot take a connection for port %u; there may be too many", port);
    close_fd(&connection->socket);
    free(connection);
    sleep(1);
}

/* Returns the socket. `port` may be "0", and becomes the one that it has. */
static int listen_at(const char *address, char port[static NI_MAXSERV], struct failure *failure) {
    struct addrinfo *found;
    int error = getaddrinfo(address, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error)
        return fail(failure, -EINVAL, "--address %s: %s", address, gai_strerror(error));
    AUTO_CLOSE int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool listens =
        fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, found->ai_addr, &found->ai_addrlen) == 0 &&
        getnameinfo(found->ai_addr, found->ai_addrlen, NULL, 0, port, NI_MAXSERV, NI_NUMERICSERV) ==
            0;
    int result = listens ? take_fd(&fd) : fail_errno(failure, "cannot listen on port %s", port);
    freeaddrinfo(found);
    return result;
}

/* Returns the listener. */
static int open_port(const struct invocation *invocation, const char *pair, unsigned *ret_port,
                     struct failure *failure) {
    const char *address = option_of(invocation, "address") ?: "127.0.0.1";
    AUTO_FREE char *here = copy_string(pair);
    char *there = here, port[NI_MAXSERV];
    strsep(&there, ":");
    uint64_t local = 0, remote;
    if ((*here && !parse_number(here, 10, &local)) || local > UINT16_MAX ||
        !parse_number(there ?: here, 10, &remote) || remote - 1 >= UINT16_MAX)
        return fail(failure, -EINVAL, "\"%.40s\" is not PORT or LOCAL:PORT", pair);
    snprintf(port, sizeof port, "%lu", local);
    int listener = listen_at(address, port, failure);
    if (listener < 0)
        return listener;
    parse_number(port, 10, &local);
    AUTO_JSON json_t *opened = json_pack("{s:s, s:i, s:i}", "address", address, "local_port",
                                         (int)local, "port", (int)remote);
    if (invocation->wants_json)
        print_json(opened, true);
    else
        printf("%s:%s leads to the session's port %lu\n", address, port, remote);
    *ret_port = remote;
    return listener;
}

static int check_session(struct invocation *invocation, struct failure *failure) {
    AUTO_JSON json_t *session = NULL;
    if (call_with_arguments(invocation, (struct api_call){"GET", "/v1/sessions/*"}, &session,
                            failure) < 0)
        return failure->error;
    const char *reason = json_get_string(session, "reason");
    return reason ? fail(failure, -EREMOTE, "the session has ended (%s)", reason) : 0;
}

static int forward(struct invocation *invocation, struct failure *failure) {
    struct pollfd listeners[PORTS_MAX];
    unsigned ports[PORTS_MAX] = {0};
    size_t count = 0;
    if (check_session(invocation, failure) < 0)
        return failure->error;
    for (char **pair = invocation->arguments + 1; *pair; pair++, count++) {
        listeners[count] =
            (struct pollfd){open_port(invocation, *pair, &ports[count], failure), POLLIN};
        if (listeners[count].fd < 0)
            return failure->error;
    }
    fflush(stdout);
    /* A daemon that is away may come back, with the session. */
    while (poll(listeners, count, SESSION_CHECK_MS) != 0 ||
           check_session(invocation, failure) != -EREMOTE)
        for (size_t i = 0; i < count; i++)
            if (listeners[i].revents)
                take_connection(listeners[i].fd, invocation->arguments[0], ports[i]);
    return failure->error;
}

static int preview(struct invocation *invocation, struct failure *failure) {
    uint64_t port = 0, ttl_s = 0;
    if (!parse_number(invocation->arguments[1], 10, &port) || port > UINT16_MAX)
        return fail(failure, -EINVAL, "a port is a number from 1 to 65535");
    if (option_seconds(invocation, "ttl", &ttl_s, failure) < 0)
        return failure->error;
    if (option_of(invocation, "delete"))
        return call_and_print(invocation, "DELETE", "/v1/sessions/*/previews/*", NULL, failure);
    AUTO_JSON json_t *made = NULL,
                     *body = json_pack("{s:I, s:b, s:o*, s:s*}", "port", (json_int_t)port, "public",
                                       option_of(invocation, "public") != NULL, "ttl_s",
                                       ttl_s ? json_integer((json_int_t)ttl_s) : NULL,
                                       "host_header", option_of(invocation, "host-header"));
    if (call_with_arguments(invocation,
                            (struct api_call){"POST", "/v1/sessions/*/previews", .json = body},
                            &made, failure) < 0)
        return failure->error;
    print_made(invocation, made, "url");
    return 0;
}

static const struct flag preview_flags[] = {
    {"public", NULL, "Make a URL that needs no secret. The tenant's policy must allow it."},
    {"ttl", "TIME", "How long the URL works; 1d."},
    {"host-header", "WHICH", "What the server sees: localhost, the default, or preview."},
    {"delete", NULL, "End the port's preview, with all its URLs."},
    {0},
};

static const struct flag flags[] = {
    {"address", "ADDRESS", "To listen on; 127.0.0.1. Whoever reaches it needs no token."}, {0}};

const struct verb forward_verbs[] = {
    {"port-forward",
     NULL,
     "SESSION [LOCAL:]PORT...",
     "Reach a session's ports from this machine.\n"
     "It needs no network, and keeps the session from being idle. A LOCAL of 0 takes any free "
     "port.",
     "mayfly port-forward $id 8080:8000",
     2,
     1 + PORTS_MAX,
     forward,
     {flags}},
    {"preview",
     NULL,
     "SESSION PORT",
     "Print a URL at which a browser reaches a server in the session.",
     "mayfly preview $id 3000",
     2,
     2,
     preview,
     {preview_flags}},
    {0},
};
