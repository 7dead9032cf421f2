#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "core_peers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/frame.h"
#include "lib/io.h"
#include "lib/packet.h"
#include "lib/poller.h"
#include "lib/rpc.h"
#include "lib/text.h"
#include "mayfly/importer_protocol.h"
#include "mayfly/launcher_protocol.h"

/* Those that no input speaks for. */
enum {
    LAUNCHER = PEER_IMPORTER + 1,
    CONNECTOR,
    BROKER,
    OUTBOUND,
    LISTENER = 16, /* added to the kind that it accepts */
};
#define NO_SLOT UINT32_MAX

struct peer {
    struct link link;
    struct watch watch;
    unsigned kind;
    uint32_t slot;
    struct buffer input;
};

bool peers_answer_agents_calls;
struct input peers_workspace;
char peers_exec_id[64];

static struct link peers = LIST_INITIALIZER(peers);
static bool has_served;

static void on_peer(struct watch *watch, uint32_t events);

static void add(unsigned kind, uint32_t slot, int fd) {
    struct peer *peer = NEW(struct peer);
    *peer = (struct peer){.watch = {fd, .ready = on_peer}, .kind = kind, .slot = slot};
    list_append(&peers, &peer->link);
    CHECK(fcntl(fd, F_SETFL, O_NONBLOCK) == 0 && watch_set(&peer->watch, EPOLLIN) == 0);
}

static void drop(struct peer *peer) {
    watch_close(&peer->watch);
    list_remove(&peer->link);
    buffer_free(&peer->input);
    free(peer);
}

static void make_artifact(uint64_t number) {
    AUTO_FREE char *path = format_string(ARTIFACTS_DIR "/%lu/root/", number);
    make_parents(path);
}

static bool serve_launcher(struct peer *peer) {
    static const unsigned spawned[LAUNCHER_OPERATION_COUNT] = {
        [LAUNCHER_SPAWN] = LISTENER + PEER_KEEPER,
        [LAUNCHER_SPAWN_GATEWAY] = LISTENER + PEER_GATEWAY,
        [LAUNCHER_SPAWN_IMPORTER] = PEER_IMPORTER};
    struct launcher_request request;
    struct message_fds files;
    CHECK(message_receive(peer->watch.fd, &request, sizeof request, &files) == 0);
    if (files.count > 0)
        add(spawned[request.operation], request.slot, files.fds[0]);
    if (request.operation == LAUNCHER_SPAWN_IMPORTER)
        make_artifact(request.artifact);
    struct launcher_reply reply = {request.operation, request.slot};
    CHECK(message_send(peer->watch.fd, &reply, sizeof reply, NULL) == 0);
    if (request.operation != LAUNCHER_KILL)
        return true;
    LIST_FOR_EACH (struct peer, victim, &peers, link)
        if (victim->slot == request.slot)
            drop(victim);
    reply.operation = LAUNCHER_FREED;
    return message_send(peer->watch.fd, &reply, sizeof reply, NULL) == 0;
}

static bool serve_keeper(struct peer *peer) {
    struct vmm_request request;
    struct message_fds files;
    if (message_receive(peer->watch.fd, &request, sizeof request, &files) < 0)
        return false;
    if (request.operation == VMM_BOOT)
        add(LISTENER + PEER_AGENT, peer->slot, take_fd(&files.fds[VMM_FD_VSOCK_LISTENER]));
    message_fds_close(&files);
    const struct vmm_report report = {VMM_PROTOCOL_VERSION, VMM_DONE};
    return message_send(peer->watch.fd, &report, sizeof report, NULL) == 0;
}

/* The vault has every path but those that end with an x. Every other job fails. */
static void do_job(int socket) {
    AUTO_JSON json_t *job = NULL;
    CHECK(rpc_receive(socket, &job, NULL) == 0);
    const char *url =
        equal(json_get_string(job, "op"), "vault") ? json_get_string(job, "url") : "x";
    const char *answer =
        url[strlen(url) - 1] == 'x' ? "{\"failure\":\"no\"}" : "{\"value\":\"a-long-value\"}";
    message_send(socket, answer, strlen(answer), NULL);
}

/* The connector connects to all hosts but those that begin with an x. */
static bool serve_packet(struct peer *peer) {
    AUTO_JSON json_t *packet = NULL;
    struct message_fds files = {0};
    if (packet_receive(peer->watch.fd, PACKET_BYTES_MAX, &packet, &files) < 0)
        return false;
    if (peer->kind == BROKER)
        add(PEER_BROKER_CALL, NO_SLOT, take_fd(&files.fds[1]));
    if (peer->kind == OUTBOUND)
        do_job(files.fds[0]);
    message_fds_close(&files);
    bool connects = peer->kind == CONNECTOR && *json_get_string(packet, "host") != 'x';
    AUTO_FREE char *reply = format_string(
        "{\"id\":%ld,\"protocol\":1,%s}", json_get_integer(packet, "id"),
        connects ? "\"address\":\"8.8.8.8\",\"records\":[]" : "\"reason\":\"unreachable\"");
    if (peer->kind == CONNECTOR || (json_object_get(packet, "op") && json_object_get(packet, "id")))
        message_send(peer->watch.fd, reply, strlen(reply),
                     &(struct message_fds){.count = connects});
    return true;
}

/* A worker waits for a workspace, so that must come at once, and end. */
static bool answer_call(struct peer *peer, const json_t *request) {
    static const char ready[] = "{\"protocol\":1}";
    const char *name = json_get_string(request, "op");
    AUTO_FREE char *word = format_string(" %s ", name);
    AUTO_BUFFER struct buffer reply = {0};
    if (equal(name, "exec"))
        snprintf(peers_exec_id, sizeof peers_exec_id, "%s", json_get_string(request, "id"));
    if (strstr(" pack unpack ", word)) {
        buffer_append(&reply, peers_workspace.data, peers_workspace.size);
        frame_append(&reply, &(struct frame){FRAME_END});
    } else if (!peers_answer_agents_calls || !strstr(" repair assign network freeze thaw ", word)) {
        return true;
    }
    frame_append(&reply, &(struct frame){FRAME_REPLY, .data = ready, .size = strlen(ready)});
    buffer_write(&reply, peer->watch.fd);
    return false;
}

static bool serve_agent(struct peer *peer) {
    if (buffer_read(&peer->input, peer->watch.fd, MIB) <= 0)
        return false;
    struct frame frame;
    for (int result; (result = frame_take(&peer->input, AGENT_REQUEST_MAX, &frame));) {
        CHECK(result > 0);
        AUTO_JSON json_t *request = frame.kind == FRAME_REQUEST ? frame_json(&frame) : NULL;
        CHECK(frame.kind != FRAME_REQUEST || json_get_string(request, "op"));
        if (request && !answer_call(peer, request))
            return false;
    }
    return true;
}

static void on_peer(struct watch *watch, uint32_t events) {
    struct peer *peer = CONTAINER_OF(watch, struct peer, watch);
    has_served = true;
    if (peer->kind >= LISTENER)
        add(peer->kind - LISTENER, peer->slot, accept(watch->fd, NULL, NULL));
    else if (!(peer->kind == LAUNCHER      ? serve_launcher
               : peer->kind == PEER_KEEPER ? serve_keeper
               : peer->kind == PEER_AGENT  ? serve_agent
                                           : serve_packet)(peer))
        drop(peer);
}

void peers_start(int launcher) {
    struct message_fds services = {.count = SERVICE_COUNT};
    CHECK(poller_init() == 0);
    add(LAUNCHER, NO_SLOT, launcher);
    for (int i = 0, ends[2]; i < SERVICE_COUNT; i++) {
        CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
        add(i == SERVICE_CONNECTOR  ? CONNECTOR
            : i == SERVICE_OUTBOUND ? OUTBOUND
                                    : BROKER,
            NO_SLOT, ends[0]);
        services.fds[i] = ends[1];
    }
    const struct launcher_reply ready = {LAUNCHER_READY};
    CHECK(message_send(launcher, &ready, sizeof ready, &services) == 0);
    message_fds_close(&services);
}

bool peers_serve(void) {
    has_served = false;
    poller_wait(0);
    poller_dispatch();
    return has_served;
}

static struct peer *newest(enum peer_kind kind) {
    struct peer *found = NULL;
    LIST_FOR_EACH (struct peer, peer, &peers, link)
        found = peer->kind == kind ? peer : found;
    return found;
}

int peer_socket(enum peer_kind kind) {
    return newest(kind) ? newest(kind)->watch.fd : -1;
}

void peer_hang_up(enum peer_kind kind) {
    if (newest(kind))
        drop(newest(kind));
}

void peer_rotate(enum peer_kind kind) {
    struct peer *peer = newest(kind);
    if (!peer || peers.next == &peer->link)
        return;
    list_remove(&peer->link);
    list_append(peers.next, &peer->link);
}

void peers_hang_up_agents(void) {
    LIST_FOR_EACH (struct peer, peer, &peers, link)
        if (peer->kind == PEER_AGENT || peer->kind == PEER_IMPORTER)
            drop(peer);
}
