/* The core's requests to the connector, and what a name server and a proxy answer it. Each
 * connection that it tries is judged, and then led to loopback. */
#include <netinet/in.h>
#include <sys/mount.h>

#include "lib/clock.h"
#include "lib/egress/confine.h"
#include "lib/packet.h"
#include "mayfly/egress_protocol.h"
#include "stepper.h"
#include "support.h"

#define SERVER_PORT 80
#define DNS_HEADER_BYTES 12
#define DNS_IS_ANSWER 0x80
#define DNS_SERVER_FAILURE 2

static int core, name_server, server;
static bool is_exempt;

/* This takes the place of lib/egress/confine.c. */
void confine(const int *calls) {
}

/* Written apart from the connector's own table, and only for the best-known ranges. */
static bool is_private(const uint8_t *ipv4) {
    return ipv4[0] == 0 || ipv4[0] == 10 || ipv4[0] == 127 || ipv4[0] >= 224 ||
           (ipv4[0] == 169 && ipv4[1] == 254) || (ipv4[0] == 172 && ipv4[1] >> 4 == 1) ||
           (ipv4[0] == 192 && ipv4[1] == 168);
}

static unsigned judge(const struct sockaddr *wanted) {
    const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)wanted;
    const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)wanted;
    if (wanted->sa_family == AF_INET) {
        CHECK(is_exempt || !is_private((const uint8_t *)&ipv4->sin_addr));
        CHECK(memcmp(&ipv4->sin_addr, (uint8_t[]){169, 254, 169, 254}, 4) != 0);
        return ntohs(ipv4->sin_port);
    }
    const uint8_t *bytes = ipv6->sin6_addr.s6_addr;
    bool is_nat64 = memcmp(bytes, "\0\x64\xff\x9b\0\0\0\0\0\0\0", 12) == 0;
    CHECK(is_exempt || (is_nat64 ? !is_private(bytes + 12) : bytes[0] >> 5 == 1));
    return 0;
}

WRAP(connect);
int __wrap_connect(int fd, __CONST_SOCKADDR_ARG wanted, socklen_t size) {
    struct sockaddr_in own = {AF_INET, htons(judge(wanted.__sockaddr__)), {htonl(INADDR_LOOPBACK)}};
    return __real_connect(fd, (struct sockaddr *)&own, sizeof own);
}

void fuzz_prepare(void) {
    static const char *const arguments[] = {"connector", NULL};
    static const char settings[] = "nameserver 127.0.0.1\n";
    int ends[2];
    close(make_file("resolv.conf", settings, strlen(settings)));
    CHECK(mount("resolv.conf", "/etc/resolv.conf", NULL, MS_BIND, NULL) == 0 || errno == ENOENT);
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    place_descriptor(ends[1], SERVICE_SOCKET_FD);
    core = ends[0];
    name_server = open_loopback(SOCK_DGRAM, 53);
    server = open_loopback(SOCK_STREAM, SERVER_PORT);
    CHECK(listen(server, SOMAXCONN) == 0);
    program_launch(arguments);
}

/* The step has the answer's code, the count of its records, and those. Without one, it fails. */
static bool answer_query(struct input *input) {
    uint8_t query[512];
    struct sockaddr_storage peer;
    socklen_t peer_size = sizeof peer;
    ssize_t size =
        recvfrom(name_server, query, sizeof query, 0, (struct sockaddr *)&peer, &peer_size);
    if (size < DNS_HEADER_BYTES)
        return false;
    struct input records = {""};
    query[2] |= DNS_IS_ANSWER;
    query[3] = take_step(input, &records) == 'A' ? take_number(&records, 1) : DNS_SERVER_FAILURE;
    query[7] = take_number(&records, 1);
    struct iovec parts[] = {{query, size},
                            {(char *)records.data, MIN(records.size, 512 - (size_t)size)}};
    return sendmsg(name_server, &(struct msghdr){&peer, peer_size, parts, 2}, 0) > 0;
}

static bool answer_as_proxy(struct input *input) {
    AUTO_CLOSE int connection = accept(server, NULL, NULL);
    struct input answer = {""};
    if (connection < 0)
        return false;
    program_step();
    read_pending(connection, NULL);
    if (take_step(input, &answer) == 'P')
        send(connection, answer.data, answer.size, MSG_NOSIGNAL);
    return true;
}

void fuzz(struct input *input) {
    struct input text = {""};
    take_step(input, &text);
    AUTO_JSON json_t *request = json_loadb(text.data, text.size, 0, NULL), *reply = NULL;
    struct message_fds given = {0};
    /* Anything else ends the connector, as the loss of the core does. */
    if (!json_is_object(request))
        return;
    is_exempt = json_object_get(request, "addresses");
    CHECK(message_send(core, text.data, text.size, NULL) == 0);
    for (program_step(); packet_receive(core, PACKET_BYTES_MAX, &reply, &given) == -EAGAIN;
         program_step())
        if (!answer_query(input) &&
            !(json_object_get(request, "tunnel_to") && answer_as_proxy(input)))
            time_skipped += SECOND;
    CHECK(given.count == (json_get_string(reply, "address") != NULL));
    message_fds_close(&given);
    read_pending(name_server, NULL);
    for (int fd; (fd = accept(server, NULL, NULL)) >= 0;)
        close(fd);
}
