/* The core's requests to the launcher. What root would then do is only checked for its bounds,
 * but that the firewall's rules are written in full. */
#include <libmnl/libmnl.h>
#include <poll.h>
#include <sys/socket.h>

#include "lib/message.h"
#include "root/launcher/artifacts.h"
#include "root/launcher/gateway_jail.h"
#include "root/launcher/gvisor_disk.h"
#include "root/launcher/importer_jail.h"
#include "root/launcher/services.h"
#include "stepper.h"
#include "support.h"

static int core;

WRAP(poll);
int __wrap_poll(struct pollfd *waits, nfds_t count, int timeout) {
    while (__real_poll(waits, count, 0) == 0)
        program_pause();
    return 1;
}

WRAP(cgroups_open);
int __wrap_cgroups_open(const char *parent, unsigned unenforced) {
    return 0;
}

WRAP(cgroups_for_each);
int __wrap_cgroups_for_each(void (*visit)(uint32_t slot)) {
    visit(0);
    return 0;
}

WRAP(services_start);
int __wrap_services_start(const struct launcher_settings *settings, struct message_fds *sockets) {
    return 0;
}

WRAP(artifacts_prepare);
int __wrap_artifacts_prepare(const struct launcher_settings *settings) {
    return 0;
}

WRAP(importer_prepare);
int __wrap_importer_prepare(const struct launcher_settings *settings) {
    return 0;
}

WRAP(gateways_prepare);
int __wrap_gateways_prepare(const struct launcher_settings *settings, bool uses_taps) {
    return 0;
}

WRAP(jail_prepare);
int __wrap_jail_prepare(const struct jail_kind *kind, const struct launcher_settings *settings) {
    return 0;
}

static int check_slot(uint32_t slot) {
    CHECK(slot < LAUNCHER_SLOTS_MAX);
    return 0;
}

WRAP(jail_spawn);
int __wrap_jail_spawn(const struct launcher_request *request, int listener) {
    struct cgroup_limits vmm = vmm_jail.limits_for(request),
                         keeper = gvisor_jail.limits_for(request);
    CHECK(MAX(vmm.memory_bytes, keeper.memory_bytes) < 2 * VMM_MEMORY_MIB_MAX * MIB);
    CHECK(MAX(vmm.tasks, keeper.tasks) < MIB && MIN(vmm.cpus, keeper.cpus) > 0);
    CHECK(request->file_bytes <= VMM_DISK_BYTES_MAX && listener > LAUNCHER_SOCKET_FD);
    return check_slot(request->slot);
}

WRAP(importer_spawn);
int __wrap_importer_spawn(const struct launcher_request *request, int socket) {
    CHECK(socket > LAUNCHER_SOCKET_FD);
    return check_slot(request->slot);
}

WRAP(gateway_spawn);
int __wrap_gateway_spawn(uint32_t slot, int listener, int *ret_tap) {
    *ret_tap = dup(listener);
    return check_slot(slot);
}

WRAP(artifact_remove);
int __wrap_artifact_remove(uint64_t id) {
    return 0;
}

WRAP(cgroup_kill);
int __wrap_cgroup_kill(uint32_t slot) {
    return check_slot(slot);
}

WRAP(cgroup_remove);
int __wrap_cgroup_remove(uint32_t slot) {
    return check_slot(slot);
}

WRAP(cgroup_freeze);
int __wrap_cgroup_freeze(uint32_t slot, bool is_frozen) {
    return check_slot(slot);
}

WRAP(cgroup_limit_memory);
int __wrap_cgroup_limit_memory(uint32_t slot, uint64_t bytes) {
    CHECK(bytes < 2 * VMM_MEMORY_MIB_MAX * MIB);
    return check_slot(slot);
}

WRAP(spool_create);
int __wrap_spool_create(const char *state_dir, uint64_t bytes, uid_t owner) {
    CHECK(owner > 0);
    return dup(LAUNCHER_SOCKET_FD);
}

WRAP(cgroup_change_disk_rate);
int __wrap_cgroup_change_disk_rate(uint32_t slot, const struct disk_rate *rate) {
    return check_slot(slot);
}

/* A commit would wait out a grace period. */
WRAP(mnl_socket_open2);
struct mnl_socket *__wrap_mnl_socket_open2(int bus, int flags) {
    errno = EPERM;
    return NULL;
}

void fuzz_prepare(void) {
    static const char *const arguments[] = {"launcher", "kvm", "", "1000", "0",
                                            "",         "",    "", "",     NULL};
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    place_descriptor(ends[1], LAUNCHER_SOCKET_FD);
    core = ends[0];
    program_launch(arguments);
    read_pending(core, NULL);
}

/* One of another size ends the launcher, so such a message goes to its reader alone. */
static void send_misfit(struct input message, const struct message_fds *files) {
    struct launcher_request request;
    struct message_fds received = {0};
    CHECK(message_send(core, message.data, message.size, files) == 0);
    int result = message_receive(LAUNCHER_SOCKET_FD, &request, sizeof request, &received);
    CHECK(message.size == sizeof request ? result == 0 : result < 0);
    if (result == 0)
        message_fds_close(&received);
}

void fuzz(struct input *input) {
    struct input data;
    for (int step; (step = take_step(input, &data)) >= 0;) {
        const struct message_fds files = {.count = take_number(&data, 1) % (MESSAGE_FDS_MAX + 1)};
        struct launcher_request request = {0};
        struct launcher_reply reply;
        if (step != 'R') {
            send_misfit(data, &files);
            continue;
        }
        memcpy(&request, data.data, MIN(data.size, sizeof request));
        CHECK(message_send(core, &request, sizeof request, &files) == 0);
        program_step();
        CHECK(recv(core, &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply);
        CHECK(reply.operation == request.operation && reply.slot == request.slot);
        read_pending(core, NULL);
    }
}
