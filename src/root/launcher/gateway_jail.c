#include "root/launcher/gateway_jail.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* After net/if.h, with which they would clash. */
#include <linux/if_tun.h>
#include <linux/virtio_net.h>

#include "lib/cleanup.h"
#include "lib/interface.h"
#include "lib/log.h"
#include "lib/unprivileged.h"
#include "mayfly/egress_protocol.h"
#include "mayfly/guest_link.h"
#include "root/launcher/firewall.h"
#include "root/launcher/network_namespaces.h"

/* Two sockets and two pipes for each connection. */
#define DESCRIPTORS_MAX (6 * GATEWAY_CONNECTIONS_MAX + 64)

static uid_t first_uid;
static bool uses_taps;
static int program = -1, devices = -1;

int gateways_prepare(const struct launcher_settings *settings, bool has_taps) {
    first_uid = settings->first_uid;
    uses_taps = has_taps;
    program = open_helper(settings, "mayfly-gateway");
    /* A tap belongs to the namespace in which the device was opened. */
    devices = open("/dev", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return MIN(program, 0);
}

static int make_tap(int *ret_tap) {
    struct ifreq request = {.ifr_name = GATEWAY_DEVICE,
                            .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    AUTO_CLOSE int tap = openat(devices, "net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0 ||
        ioctl(tap, TUNSETVNETHDRSZ, &(int){sizeof(struct virtio_net_hdr_v1)}) < 0 ||
        ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) < 0)
        return -errno;
    *ret_tap = take_fd(&tap);
    return 0;
}

/* Not all of a gVisor jail's processes are in the namespace that has its spare end. */
static bool fetch_from(pid_t pid, void *namespace) {
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
    bool has_it =
        setns(process, CLONE_NEWNET) == 0 && interface_move(GATEWAY_DEVICE, *(int *)namespace) == 0;
    if (setns(*(int *)namespace, CLONE_NEWNET) < 0)
        abort();
    return has_it;
}

static int fetch_spare_end(uint32_t slot) {
    AUTO_CLOSE int namespace = network_namespace_open_own();
    return namespace >= 0 && cgroup_find_process(slot, fetch_from, &namespace) ? 0 : -ENODEV;
}

/* Every address is local here, so that the gateway can answer as any, and none is forwarded. */
static int build_link(uint32_t slot, int *ret_tap, struct failure *failure) {
    int result = firewall_for_guest();
    if (result < 0)
        return fail_because(
            failure, result,
            "this needs nf_tables, nft_tproxy and nft_reject_inet; cannot build its firewall");
    result = (uses_taps ? make_tap(ret_tap) : fetch_spare_end(slot)) ?: interface_raise("lo", NULL)
                 ?: interface_raise(GATEWAY_DEVICE, GATEWAY_MAC)
                 ?: interface_set_address(GATEWAY_DEVICE, GATEWAY_ADDRESS, GUEST_LINK_BITS, true)
                 ?: interface_add_neighbour(GATEWAY_DEVICE, GUEST_ADDRESS, GUEST_MAC)
                 ?: interface_add_default_route("lo", NULL);
    return result < 0 ? fail_because(failure, result, "cannot make its link to the guest") : 0;
}

static int open_listener(int type, uint16_t port) {
    const struct sockaddr_in address = {AF_INET, htons(port)};
    AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_IP, IP_TRANSPARENT, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        (type == SOCK_STREAM ? listen(fd, GATEWAY_CONNECTIONS_MAX)
                             : setsockopt(fd, IPPROTO_IP, IP_PKTINFO, &(int){1}, sizeof(int))) < 0)
        return -errno;
    return take_fd(&fd);
}

static int enter(const struct launcher_request *request, struct failure *failure) {
    uid_t uid = first_uid + GATEWAY_UID_OFFSET + request->slot;
    /* Where the host allows no more than the launcher has, that will do. */
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS_MAX, DESCRIPTORS_MAX});
    if ((!uses_taps && enter_empty_root() < 0) ||
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){0}) < 0 || !enter_cgroup_namespace() ||
        become_unprivileged(uid, uid) < 0)
        return fail_errno(failure, "cannot give up root");
    return 0;
}

static int spawn_here(uint32_t slot, int control_listener, int *ret_tap, struct failure *failure) {
    if (build_link(slot, ret_tap, failure) < 0)
        return failure->error;
    AUTO_CLOSE int tcp = open_listener(SOCK_STREAM, GATEWAY_TCP_PORT),
                   dns = open_listener(SOCK_DGRAM, DNS_PORT);
    if (tcp < 0 || dns < 0)
        return fail_because(failure, MIN(tcp, dns), "cannot make its listeners");
    const struct inmate inmate = {
        "mayfly-gateway", program, {tcp, control_listener, dns}, 3, .enter = enter};
    return jail_start(&inmate, &(struct launcher_request){.slot = slot}, failure);
}

/* The launcher builds the namespace from inside. */
int gateway_spawn(uint32_t slot, int control_listener, int *ret_tap) {
    struct failure failure = {.error = -EIO};
    AUTO_CLOSE int tap = -1;
    int result = unshare(CLONE_NEWNET) < 0 ? fail_errno(&failure, "cannot make its namespace")
                                           : spawn_here(slot, control_listener, &tap, &failure);
    network_namespace_return_to_host();
    if (result < 0)
        log_error("the gateway in slot %u: %s", slot, failure.text);
    else
        *ret_tap = take_fd(&tap);
    return result;
}
