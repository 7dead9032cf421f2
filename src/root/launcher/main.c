/* mayfly-launcher: the only part of mayfly that keeps root.
 *
 * It reads fixed-size requests from the core, starts sandboxes and gateways in jails, and kills
 * them. It leaves when the core does; the sandboxes stay, and the next launcher finds them by their
 * cgroups. */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"
#include "mayfly/vmm_protocol.h"
#include "root/launcher/artifacts.h"
#include "root/launcher/cgroups.h"
#include "root/launcher/firewall.h"
#include "root/launcher/formatter.h"
#include "root/launcher/gateway_jail.h"
#include "root/launcher/gvisor_disk.h"
#include "root/launcher/importer_jail.h"
#include "root/launcher/network_namespaces.h"
#include "root/launcher/services.h"

/* For sandboxes that are not our children, whose end no signal announces. */
#define SWEEP_MS 50

static uid_t first_uid;
static const char *state_dir;
static uint32_t dying[LAUNCHER_SLOTS_MAX];
static size_t dying_count;
/* For the next message to the core. */
static struct message_fds enclosures;

static void tell_core(uint32_t operation, uint32_t slot, int error) {
    struct launcher_reply reply = {operation, slot, error};
    if (message_send(LAUNCHER_SOCKET_FD, &reply, sizeof reply, &enclosures) < 0)
        exit(EXIT_SUCCESS);
    message_fds_close(&enclosures);
}

static int spawn(const struct launcher_request *request, const struct message_fds *files) {
    if (files->count != 1 || request->vcpus < 1 || request->vcpus > VMM_VCPUS_MAX ||
        request->memory_mib > VMM_MEMORY_MIB_MAX || request->file_bytes > VMM_DISK_BYTES_MAX ||
        request->processes > UINT16_MAX)
        return -EINVAL;
    return jail_spawn(request, files->fds[0]);
}

static int kill_slot(const struct launcher_request *request, const struct message_fds *files) {
    if (dying_count == ARRAY_SIZE(dying))
        return -ENOBUFS;
    dying[dying_count++] = request->slot;
    return cgroup_kill(request->slot);
}

static int limit_disk(const struct launcher_request *request, const struct message_fds *files) {
    return cgroup_change_disk_rate(request->slot, &request->disk_rate);
}

static int spawn_gateway(const struct launcher_request *request, const struct message_fds *files) {
    int tap = -1,
        result = files->count == 1 ? gateway_spawn(request->slot, files->fds[0], &tap) : -EINVAL;
    enclosures = (struct message_fds){{tap}, tap >= 0};
    return result;
}

static int build_firewall(const struct launcher_request *request, const struct message_fds *files) {
    return firewall_for_connector(first_uid + SERVICE_UID_OFFSET + SERVICE_CONNECTOR,
                                  request->holes);
}

static int spawn_importer(const struct launcher_request *request, const struct message_fds *files) {
    return files->count == 1 ? importer_spawn(request, files->fds[0]) : -EINVAL;
}

static int remove_artifact(const struct launcher_request *request,
                           const struct message_fds *files) {
    return artifact_remove(request->artifact);
}

static int freeze(const struct launcher_request *request, const struct message_fds *files) {
    return cgroup_freeze(request->slot, request->operation == LAUNCHER_FREEZE);
}

static int limit_memory(const struct launcher_request *request, const struct message_fds *files) {
    return request->memory_mib > 2 * VMM_MEMORY_MIB_MAX
               ? -EINVAL
               : cgroup_limit_memory(request->slot, gvisor_jail.limits_for(request).memory_bytes);
}

static int make_spool(const struct launcher_request *request, const struct message_fds *files) {
    int spool = request->file_bytes > 2 * VMM_DISK_BYTES_MAX
                    ? -EINVAL
                    : spool_create(state_dir, request->file_bytes, first_uid + request->slot);
    enclosures = (struct message_fds){{spool}, spool >= 0};
    return MIN(spool, 0);
}

static int format(const struct launcher_request *request, const struct message_fds *files) {
    int report =
        files->count == 1 ? formatter_spawn(files->fds[0], first_uid + request->slot) : -EINVAL;
    enclosures = (struct message_fds){{report}, report >= 0};
    return MIN(report, 0);
}

static int (*const handlers[LAUNCHER_OPERATION_COUNT])(const struct launcher_request *,
                                                       const struct message_fds *) = {
    [LAUNCHER_SPAWN] = spawn,
    [LAUNCHER_KILL] = kill_slot,
    [LAUNCHER_LIMIT_DISK] = limit_disk,
    [LAUNCHER_SPAWN_GATEWAY] = spawn_gateway,
    [LAUNCHER_BUILD_FIREWALL] = build_firewall,
    [LAUNCHER_SPAWN_IMPORTER] = spawn_importer,
    [LAUNCHER_REMOVE_ARTIFACT] = remove_artifact,
    [LAUNCHER_FREEZE] = freeze,
    [LAUNCHER_THAW] = freeze,
    [LAUNCHER_LIMIT_MEMORY] = limit_memory,
    [LAUNCHER_MAKE_SPOOL] = make_spool,
    [LAUNCHER_FORMAT_DISK] = format,
};

static void serve_request(void) {
    struct launcher_request request;
    struct message_fds files;
    int result = message_receive(LAUNCHER_SOCKET_FD, &request, sizeof request, &files);
    if (result < 0)
        exit(result == -EBADMSG ? EXIT_FAILURE : EXIT_SUCCESS);

    bool known = request.operation < ARRAY_SIZE(handlers) && request.slot < LAUNCHER_SLOTS_MAX;
    result = known ? handlers[request.operation](&request, &files) : -EINVAL;
    message_fds_close(&files);
    tell_core(request.operation, request.slot, result);
}

static void reap_children(int signals) {
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) < 0)
        return;
    for (;;) {
        siginfo_t child = {0};
        if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG) < 0 || child.si_pid == 0)
            return;
        if (child.si_code != CLD_EXITED && child.si_status != SIGKILL)
            log_warning("a process of slot %u died of SIG%s%s",
                        (child.si_uid - first_uid) % LAUNCHER_SLOTS_MAX,
                        sigabbrev_np(child.si_status) ?: "?",
                        child.si_status == SIGSYS ? ": it made a forbidden system call" : "");
    }
}

static void free_empty_slots(void) {
    for (size_t i = dying_count; i-- > 0;) {
        if (cgroup_remove(dying[i]) < 0)
            continue;
        tell_core(LAUNCHER_FREED, dying[i], 0);
        dying[i] = dying[--dying_count];
    }
}

static void report_found(uint32_t slot) {
    tell_core(LAUNCHER_FOUND, slot, 0);
}

int main(int argc, char **argv) {
    uint64_t uid, unenforced;
    if (argc != 9 || !parse_number(argv[3], 10, &uid) || uid == 0 ||
        uid > INT32_MAX - LAUNCHER_UID_COUNT || !parse_number(argv[4], 10, &unenforced)) {
        log_error(
            "only mayflyd starts this program, as: mayfly-launcher ISOLATION CGROUP FIRST_UID "
            "UNENFORCED HELPERS_DIR IMAGES_DIR RUNSC STATE_DIR");
        return EXIT_FAILURE;
    }
    first_uid = uid;
    state_dir = argv[8];
    const struct launcher_settings settings = {first_uid, unenforced, argv[5],
                                               argv[6],   argv[7],    state_dir};
    const struct jail_kind *kind = equal(argv[1], gvisor_jail.name) ? &gvisor_jail : &vmm_jail;
    /* A VMM limits its disk's rate itself. */
    unenforced |= kind == &vmm_jail ? 1u << CONTROLLER_IO : 0;
    /* The core reads what the cgroups have counted. */
    umask(022);

    /* A signal meant for the service reaches the core, whose leaving ends the launcher. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    int signals = signalfd(-1, &blocked, SFD_CLOEXEC | SFD_NONBLOCK);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGHUP);
    sigprocmask(SIG_SETMASK, &blocked, NULL);

    struct message_fds services = {0};
    if (signals < 0 || cgroups_open(argv[2], unenforced) < 0 ||
        services_start(&settings, &services) < 0 || artifacts_prepare(&settings) < 0 ||
        importer_prepare(&settings) < 0 || network_namespaces_prepare() < 0 ||
        gateways_prepare(&settings, kind == &vmm_jail) < 0 || jail_prepare(kind, &settings) < 0 ||
        cgroups_for_each(report_found) < 0)
        return EXIT_FAILURE;
    enclosures = services;
    tell_core(LAUNCHER_READY, 0, 0);

    for (;;) {
        struct pollfd waits[] = {{LAUNCHER_SOCKET_FD, POLLIN, 0}, {signals, POLLIN, 0}};
        poll(waits, ARRAY_SIZE(waits), dying_count > 0 ? SWEEP_MS : -1);
        if (waits[0].revents)
            serve_request();
        if (waits[1].revents)
            reap_children(signals);
        free_empty_slots();
    }
}
