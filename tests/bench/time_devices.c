/* Times the same transfers through the devices of our VMM, or of a peer.
 * Usage: time-devices MIB ROUNDS SANDBOX_FOLDER|firecracker|QEMU...
 *
 * It needs a network namespace of its own, and makes the tap "bench" there. Our sandbox must have
 * no daemon; QEMU takes the tap as descriptor 20, and Firecracker by its name. */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <net/if.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/un.h>

/* After net/if.h, with which they would clash. */
#include <linux/if_tun.h>
#include <linux/virtio_net.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/interface.h"
#include "lib/io.h"
#include "lib/message.h"
#include "lib/text.h"
#include "mayfly/guest_link.h"
#include "mayfly/vmm_protocol.h"
#include "tests/bench/firecracker.h"
#include "tests/bench/guest.h"
#include "tests/bench/meter.h"
#include "tests/bench/qemu.h"

#define TAP "bench"
#define QEMU_TAP_FD 20
#define SOURCE_PORT 7001
#define SINK_PORT 7002
#define TEXT_OF(number) #number
#define SOCKET_AT(port) "/dev/tcp/" GATEWAY_ADDRESS "/" TEXT_OF(port)

static agent_dialer *dial;
static uint64_t mib;

static int connect_to(const char *name, int type) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", name);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        err(EXIT_FAILURE, "cannot connect to %s", name);
    return fd;
}

static int dial_vmm(void) {
    int fd = connect_to("agent.sock", SOCK_STREAM);
    dprintf(fd, "CONNECT %d\n", AGENT_VSOCK_PORT);
    return fd;
}

static int make_tap(void) {
    struct ifreq request = {.ifr_name = TAP, .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (ioctl(tap, TUNSETIFF, &request) < 0 ||
        ioctl(tap, TUNSETVNETHDRSZ, &(int){sizeof(struct virtio_net_hdr_v1)}) < 0 ||
        ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) < 0 ||
        interface_raise(TAP, GATEWAY_MAC) < 0 ||
        interface_set_address(TAP, GATEWAY_ADDRESS, GUEST_LINK_BITS, true) < 0 ||
        interface_add_neighbour(TAP, GUEST_ADDRESS, GUEST_MAC) < 0)
        err(EXIT_FAILURE, "cannot make the tap");
    return tap;
}

static void take_over_vmm(const char *folder, int tap) {
    const struct vmm_request request = {VMM_PROTOCOL_VERSION, VMM_ATTACH_TAP};
    struct vmm_report report;
    int control = chdir(folder) < 0 ? -1 : connect_to("control.sock", SOCK_SEQPACKET);
    if (message_send(control, &request, sizeof request, &(struct message_fds){{tap}, 1}) < 0 ||
        message_receive(control, &report, sizeof report, NULL) < 0 || report.kind != VMM_DONE)
        errx(EXIT_FAILURE, "the VMM in %s does not take the tap", folder);
}

static void boot_firecracker(int tap) {
    if (ioctl(tap, TUNSETOWNER, FIRECRACKER_UID) < 0 || ioctl(tap, TUNSETPERSIST, 1) < 0 ||
        close(tap) < 0)
        err(EXIT_FAILURE, "cannot pass the tap on");
    firecracker_prepare();
    firecracker_boot(false);
}

struct server {
    int listener;
    bool is_source;
};

/* The sink hangs up once it has had all, which is what the guest waits for. */
static void *serve(void *userdata) {
    static char block[MIB];
    const struct server *server = userdata;
    for (;;) {
        AUTO_CLOSE int fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
        for (ssize_t left = (ssize_t)(mib * MIB), count = 1; left > 0 && count > 0; left -= count)
            count = server->is_source ? write(fd, block, MIN(sizeof block, (size_t)left))
                                      : read(fd, block, sizeof block);
    }
    return NULL;
}

static void start_server(uint16_t port) {
    const struct sockaddr_in address = {AF_INET, htons(port), {inet_addr(GATEWAY_ADDRESS)}};
    struct server *server = NEW(struct server);
    *server = (struct server){socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), port == SOURCE_PORT};
    pthread_t thread;
    if (bind(server->listener, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(server->listener, 1) < 0 || pthread_create(&thread, NULL, serve, server) != 0)
        err(EXIT_FAILURE, "cannot serve port %u", port);
}

/* `dd` is the start of a command, which this ends with the amount. */
static void run_dd(const char *dd, const char *then) {
    guest_run(dial, json_pack("{s:o}", "command",
                              json_sprintf("%s bs=1M count=%lu status=none%s", dd, mib, then)));
}

static void write_disk(void) {
    run_dd("dd if=/dev/zero of=/written oflag=direct conv=notrunc", "");
}

static void read_disk(void) {
    run_dd("dd if=/written of=/dev/null iflag=direct", "");
}

static void write_vsock(void) {
    guest_ask(dial,
              json_pack("{s:s, s:s, s:s}", "op", "write", "user", "root", "path", "/run/written"),
              (int64_t)(mib * MIB));
}

static void read_vsock(void) {
    if (guest_ask(
            dial,
            json_pack("{s:s, s:s, s:s}", "op", "read", "user", "root", "path", "/run/written"),
            -1) != mib * MIB)
        errx(EXIT_FAILURE, "the file did not come back whole");
}

static void send_packets(void) {
    run_dd("exec 3<> " SOCKET_AT(SINK_PORT) "; dd if=/dev/zero >&3", " && cat <&3");
}

static void receive_packets(void) {
    run_dd("dd of=/dev/null iflag=fullblock < " SOCKET_AT(SOURCE_PORT), "");
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        struct trial trial;
    } transfers[] = {
        {"disk_write", {.run = write_disk}},      {"disk_read", {.run = read_disk}},
        {"vsock_in", {.run = write_vsock}},       {"vsock_out", {.run = read_vsock}},
        {"network_in", {.run = receive_packets}}, {"network_out", {.run = send_packets}},
    };
    if (argc < 4)
        errx(EXIT_FAILURE, "usage: time-devices MIB ROUNDS SANDBOX_FOLDER|firecracker|QEMU...");
    mib = number_argument(argv[1]);
    int tap = make_tap();
    dial = argc > 4 ? qemu_dial : equal(argv[3], "firecracker") ? firecracker_dial : dial_vmm;
    if (dial == dial_vmm)
        take_over_vmm(argv[3], tap);
    else if (dial == firecracker_dial)
        boot_firecracker(tap);
    else if (dup2(tap, QEMU_TAP_FD) >= 0)
        qemu_boot(argv + 3);
    guest_ask(dial, json_pack("{s:s, s:[]}", "op", "network", "allow"), -1);
    start_server(SOURCE_PORT);
    start_server(SINK_PORT);

    json_t *result = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(transfers); i++)
        json_object_set_new(result, transfers[i].name,
                            meter_trial(&transfers[i].trial, number_argument(argv[2])));
    print_result(result);
    if (dial == qemu_dial)
        qemu_kill();
    if (dial == firecracker_dial)
        firecracker_destroy();
    return 0;
}
