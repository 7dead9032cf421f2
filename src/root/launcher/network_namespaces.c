#include "root/launcher/network_namespaces.h"

#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/cleanup.h"
#include "lib/log.h"

/* The core always takes the lowest slot that is free. */
#define KEPT_MAX 256

static int host = -1;
static int kept[KEPT_MAX]; /* not above zero if there is none */

int network_namespace_open_own(void) {
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return ioctl(fd, SIOCGSKNS);
}

int network_namespaces_prepare(void) {
    host = network_namespace_open_own();
    return host < 0 ? log_errno("cannot open the host's network namespace") : 0;
}

void network_namespace_return_to_host(void) {
    if (setns(host, CLONE_NEWNET) < 0)
        abort();
}

void network_namespace_keep_for(uint32_t slot) {
    if (slot >= KEPT_MAX || kept[slot] > 0 || unshare(CLONE_NEWNET) < 0)
        return;
    kept[slot] = network_namespace_open_own();
    network_namespace_return_to_host();
}

bool network_namespace_enter_empty(uint32_t slot) {
    return (slot < KEPT_MAX && kept[slot] > 0 ? setns(kept[slot], CLONE_NEWNET)
                                              : unshare(CLONE_NEWNET)) == 0;
}
