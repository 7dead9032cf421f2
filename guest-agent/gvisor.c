/* Under gVisor, runsc has mounted everything, and the keeper relays each connection. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "guest-agent/connection.h"
#include "guest-agent/oom_killer.h"
#include "guest-agent/platform.h"
#include "lib/cleanup.h"
#include "lib/interface.h"
#include "lib/log.h"
#include "lib/multiplexer.h"
#include "mayfly/guest_link.h"
#include "mayfly/gvisor_jail.h"

static bool has_link;

static int connect_link(void) {
    has_link = true;
    return interface_set_address(GUEST_DEVICE, GUEST_ADDRESS, GUEST_LINK_BITS, true);
}

/* runsc takes the link's address and routes at each start and restore. Without the address, the
 * routes lead nowhere. */
static void repair(void) {
    if (!has_link)
        interface_set_address(GUEST_DEVICE, GUEST_ADDRESS, GUEST_LINK_BITS, false);
}

/* A checkpoint holds no file of the host's, and may be restored under another release of mayfly. So
 * the agent runs from a copy in memory. Returns only if it fails. */
static int run_from_memory(void) {
    AUTO_CLOSE int file = open(AGENT_IN_GUEST, O_RDONLY | O_CLOEXEC),
                   copy = memfd_create(program_invocation_short_name, MFD_CLOEXEC);
    ssize_t count;
    while ((count = sendfile(copy, file, NULL, GIB)) > 0) {
    }
    if (count == 0 && umount2(AGENT_IN_GUEST, MNT_DETACH) == 0 && unlink(AGENT_IN_GUEST) == 0)
        fexecve(copy,
                (char *[]){program_invocation_short_name, (char *)AGENT_GVISOR_ARGUMENT, NULL},
                environ);
    return log_errno("cannot run from memory");
}

static int boot(void) {
    if (access(AGENT_IN_GUEST, F_OK) == 0)
        return run_from_memory();
    prctl(PR_SET_NAME, program_invocation_short_name);
    umask(022);
    return mkdir(AGENT_RUN_DIR, 0711) < 0 ? log_errno("cannot make %s", AGENT_RUN_DIR) : 0;
}

static void on_notice(enum notice notice) {
    if (notice == NOTICE_STARTED)
        multiplexer_notify(NOTICE_READY);
    if (notice == NOTICE_OUT_OF_MEMORY) {
        oom_kill();
        multiplexer_notify(NOTICE_KILLED);
    }
}

static int listen_to_keeper(void) {
    static const struct multiplexer_owner owner = {on_notice, connection_add};
    return multiplexer_start(STDIN_FILENO, &owner) < 0 ? log_errno("cannot hear the keeper") : 0;
}

const struct platform gvisor_platform = {false, boot, listen_to_keeper, connect_link,
                                         .repair = repair};
