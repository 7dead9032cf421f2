/* A whole gateway, between a guest and a server that the input plays: DNS, TLS hellos and HTTP,
 * plain or within real TLS. A secret may go only to its own host, within TLS, and never back. */
#include <arpa/inet.h>
#include <openssl/err.h>

#include "jailed/gateway/authority.h"
#include "lib/clock.h"
#include "lib/egress/confine.h"
#include "lib/packet.h"
#include "lib/rules.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"
#include "mayfly/guest_link.h"
#include "stepper.h"
#include "support.h"

#define SECRET "s3cr3t-for-the-api"
#define CONFIGURE                                                                        \
    "{\"op\":\"configure\",\"id\":1,\"wants_certificate\":true,\"authority\":\"%064d\"," \
    "\"secrets\":{\"KEY\":true,\"OWN\":true},\"blocked\":[\"\",\"%s\"]}"

struct end {
    int fd;
    SSL *tls;
    struct buffer received;
    bool is_deaf;
};

/* The first letter of an input picks one. */
static const struct destination {
    char letter;
    const char *query; /* for its name */
    unsigned port;
    bool uses_tls, is_refused;
} destinations[] = {
    {'p', "\x05plain\x04test", 80},
    {'o', "\x05plain\x04test", 7000},
    {'s', "\x03key\x04test", 443},
    {'h', "\x03key\x04test", 80},
    {'t', "\x03key\x04test", 443, .uses_tls = true},
    {'r', "\x02no\x04test", 80, .is_refused = true},
    {'n', "\x05plain\x04test", DNS_PORT},
};

static const struct destination *destination;
static uint32_t address;
static int core = -1, roots = -1, resolver;
static struct end guest = {-1}, server = {-1};

/* This takes the place of lib/egress/confine.c. */
void confine(const int *calls) {
}

/* The guest's connection is a unix socket, which is quicker. */
WRAP(getsockname);
int __wrap_getsockname(int fd, __SOCKADDR_ARG place, socklen_t *size) {
    *place.__sockaddr_in__ = (struct sockaddr_in){AF_INET, htons(destination->port), {address}};
    return 0;
}

static bool answer_gateway(void) {
    AUTO_JSON json_t *packet = NULL;
    if (packet_receive(core, PACKET_BYTES_MAX, &packet, NULL) < 0)
        return false;
    const char *name = json_get_string(packet, "op"), *host = json_get_string(packet, "host");
    bool is_call = equal(name, "connect");
    if (!is_call && !equal(name, "resolve"))
        return true;
    CHECK(host_is_plain(host));
    bool is_refused = is_call ? destination->is_refused : *host == 'x';
    int ends[2] = {-1, -1};
    CHECK(!is_call || is_refused || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    server.fd = is_call ? ends[0] : server.fd;
    AUTO_JSON json_t *reply =
        json_pack("{s:O, s:s, s:i, s:s*}", "id", json_object_get(packet, "id"), "address",
                  "192.0.2.1", "status", 403, "refusal", is_refused ? "it is refused" : NULL);
    if (json_object_get(packet, "records"))
        json_object_set_new(reply, "records", json_pack("[s, s]", "026869", "00"));
    AUTO_FREE char *text = json_to_string(reply);
    message_send(core, text, strlen(text), &(struct message_fds){{ends[1]}, ends[1] >= 0});
    close_fd(&ends[1]);
    return true;
}

static bool receive(struct end *end) {
    char piece[16 * KIB];
    if (end->is_deaf || !end->tls)
        return !end->is_deaf && read_pending(end->fd, &end->received);
    uint64_t before = BIO_number_read(SSL_get_rbio(end->tls));
    ERR_clear_error();
    for (int size; (size = SSL_read(end->tls, piece, sizeof piece)) > 0;)
        buffer_append(&end->received, piece, size);
    return BIO_number_read(SSL_get_rbio(end->tls)) > before;
}

static void settle(void) {
    for (bool is_busy = true; is_busy;) {
        program_step();
        is_busy = answer_gateway();
        is_busy |= receive(&guest);
        is_busy |= receive(&server);
    }
}

static void order(const char *text) {
    message_send(core, text, strlen(text), NULL);
}

static void configure(const char *blocked) {
    char text[512];
    snprintf(text, sizeof text, CONFIGURE, 1, blocked);
    message_send(core, text, strlen(text), &(struct message_fds){{roots}, roots >= 0});
}

static void set_limit(uint64_t bytes) {
    packet_send(core, json_pack("{s:s, s:{s:I, s:I}}", "op", "finish", "limits", "egress_bytes",
                                (json_int_t)bytes, "download_bytes", (json_int_t)bytes));
}

static void give_secrets(int number) {
    packet_send(core, json_pack("{s:s, s:s, s:s, s:s, s:s, s:[s], s:[s, s], s:[s], s:i}", "op",
                                "secret", "name", "KEY", "value", SECRET, "placeholder",
                                "mayfly-key", "header", "Authorization", "hosts", "key.test",
                                "methods", "GET", "POST", "paths", "/v1/", "version", number));
    order("{\"op\":\"secret\",\"name\":\"OWN\",\"value\":\"injected-value\",\"inject\":true,"
          "\"placeholder\":\"mayfly-own\",\"header\":\"X-Key\",\"hosts\":[\"key.test\"]}");
}

/* The server has its certificate from the gateway's own authority. */
void fuzz_prepare(void) {
    static const char *const arguments[] = {"gateway", NULL};
    const struct sockaddr_in own = {AF_INET, htons(DNS_PORT), {htonl(INADDR_LOOPBACK)}};
    place_descriptor(listen_at("tcp.sock", SOCK_STREAM), GATEWAY_TCP_FD);
    place_descriptor(listen_at("control.sock", SOCK_SEQPACKET), GATEWAY_CONTROL_FD);
    place_descriptor(open_loopback(SOCK_DGRAM, DNS_PORT), GATEWAY_DNS_FD);
    CHECK(setsockopt(GATEWAY_DNS_FD, IPPROTO_IP, IP_PKTINFO, &(int){1}, sizeof(int)) == 0);
    resolver = open_loopback(SOCK_DGRAM, 0);
    CHECK(connect(resolver, (struct sockaddr *)&own, sizeof own) == 0);
    program_launch(arguments);
    core = connect_to("control.sock", SOCK_SEQPACKET);
    configure("");
    settle();
    const char *certificate = authority_certificate();
    roots = make_file("roots", certificate, strlen(certificate));
    configure("");
    give_secrets(0);
    settle();
}

static void open_connection(void) {
    char packet[512] = {[5] = 1};
    char *end = mempcpy(stpcpy(packet + 12, destination->query), "\0\0\1\0\1", 5);
    set_limit(INT64_MAX);
    CHECK(send(resolver, packet, end - packet, 0) > 0);
    settle();
    ssize_t size = recv(resolver, packet, sizeof packet, 0);
    CHECK(size > end - packet);
    memcpy(&address, packet + size - sizeof address, sizeof address);
    if (destination->port == DNS_PORT)
        address = inet_addr(GATEWAY_ADDRESS);

    guest.fd = connect_to("tcp.sock", SOCK_STREAM);
    settle();
    if (!destination->uses_tls)
        return;
    guest.tls = tls_call(guest.fd, "key.test");
    server.tls = tls_serve(server.fd, "key.test");
    receive(&guest);
    settle();
    CHECK(SSL_is_init_finished(guest.tls));
}

static void transmit(struct end *end, const void *data, size_t size) {
    ERR_clear_error();
    if (end->tls)
        SSL_write(end->tls, data, (int)size);
    else
        send(end->fd, data, size, 0);
}

static void hang_up(struct end *end, bool is_orderly) {
    if (end->tls && is_orderly)
        SSL_shutdown(end->tls);
    shutdown(end->fd, is_orderly ? SHUT_WR : SHUT_RDWR);
}

/* A capital letter is the guest's move, and a small one the server's. */
static void take_turn(int step, struct input data) {
    static const char filler[96 * KIB];
    struct end *end = step < 'a' ? &guest : &server;
    switch (step | ' ') {
    case 's':
        transmit(end, data.data, data.size);
        break;
    case 'f':
        transmit(end, filler, sizeof filler);
        break;
    case 'e':
        transmit(end, end->received.data, MIN(end->received.size, sizeof filler));
        break;
    case 'h':
        hang_up(end, data.size == 0);
        break;
    case 'z':
        end->is_deaf = !end->is_deaf;
        break;
    case 'd':
        send(resolver, data.data, data.size, 0);
        break;
    case 'w':
        time_skipped += take_number(&data, 1) * 200 * MILLISECOND;
        break;
    case 'l':
        set_limit(0);
        break;
    case 'b':
        configure("192.0.2.0/24");
        break;
    case 'c':
        order("{\"op\":\"close\",\"host\":\"plain.test\",\"port\":80}");
        break;
    case 'k':
        give_secrets((int)take_number(&data, 1) % 2);
        break;
    case 'n':
        order("{\"op\":\"name\",\"host\":\"earlier.test\",\"address\":369098753}");
        order("{\"op\":\"report_names\"}");
        break;
    case 'r':
        close(core);
        core = connect_to("control.sock", SOCK_SEQPACKET);
        break;
    default:
        break;
    }
}

static void close_end(struct end *end) {
    SSL_free(end->tls);
    close_fd(&end->fd);
    buffer_free(&end->received);
    *end = (struct end){-1};
}

void fuzz(struct input *input) {
    bool input_has_secret = contains(*input, SECRET);
    struct input data;
    int letter = take_step(input, &data);
    destination = destinations;
    for (size_t i = 0; i < ARRAY_SIZE(destinations); i++)
        destination = destinations[i].letter == letter ? &destinations[i] : destination;
    open_connection();
    for (int step; (step = take_step(input, &data)) >= 0; settle())
        take_turn(step, data);

    if (!input_has_secret) {
        CHECK(!contains((struct input){guest.received.data, guest.received.size}, SECRET));
        CHECK(server.tls ||
              !contains((struct input){server.received.data, server.received.size}, SECRET));
    }
    close_end(&guest);
    close_end(&server);
    settle();
    time_skipped += MINUTE;
    settle();
    read_pending(resolver, NULL);
}
