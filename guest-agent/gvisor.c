/* Under gVisor, runsc has mounted everything, and the keeper hands over each connection. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/interface.h"
#include "base/io.h"
#include "base/log.h"
#include "base/message.h"
#include "guest-agent/platform.h"
#include "mayfly/guest_link.h"
#include "mayfly/gvisor_jail.h"

static bool needs_shim(void) {
    struct statx status;
    return statx(AT_FDCWD, "/", AT_NO_AUTOMOUNT, 0, &status) < 0 && errno == EINVAL;
}

static int preload_shim(void) {
    static const char line[] = "\n" GUEST_SHIM "\n";
    AUTO_CLOSE int fd = open("/etc/ld.so.preload", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    return fd < 0 || write_all(fd, line, sizeof line - 1) < 0
               ? log_errno("cannot preload %s", GUEST_SHIM)
               : 0;
}

/* runsc has taken the link's routes at start, and cannot change them. Without its address, they
 * lead nowhere. */
static int connect_link(void) {
    return interface_set_address(GUEST_DEVICE, GUEST_ADDRESS, GUEST_LINK_BITS, true);
}

static int boot(void) {
    umask(022);
    if (mkdir(AGENT_RUN_DIR, 0711) < 0)
        return log_errno("cannot make %s", AGENT_RUN_DIR);
    if (interface_set_address(GUEST_DEVICE, GUEST_ADDRESS, GUEST_LINK_BITS, false) < 0)
        return log_errno("cannot take the address from " GUEST_DEVICE);
    return needs_shim() ? preload_shim() : 0;
}

static int listen_on_input(void) {
    return STDIN_FILENO;
}

static int receive_connection(int listener) {
    struct message_fds files;
    if (message_receive(listener, &(char){0}, 1, &files) < 0 || files.count != 1)
        return -1;
    fcntl(files.fds[0], F_SETFL, O_NONBLOCK);
    return files.fds[0];
}

const struct platform gvisor_platform = {&marked_trees,      false,       boot, listen_on_input,
                                         receive_connection, connect_link};
