/* mayfly-storage: the only process that has the store's keys and its credentials. It reads the
 * core's requests, the store, and the page faults of lazy restores. It leaves when the core does.
 */

#include <linux/userfaultfd.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/json.h"
#include "lib/log.h"
#include "lib/rpc.h"
#include "lib/syscall_filter.h"
#include "lib/text.h"
#include "lib/unprivileged.h"
#include "mayfly/storage_protocol.h"
#include "services/storage/objects.h"
#include "services/storage/service.h"
#include "services/storage/startup.h"

/* The core has the same user, but can neither trace this process nor read its memory. It
 * dies with the core, so that it finishes no save that nobody is left to record. */
static int confine(const json_t *settings, struct failure *failure) {
    static const unsigned ioctls[] = {UFFDIO_COPY, UFFDIO_WAKE, 0};
    raise_descriptor_limit();
    int result =
        become_unprivileged(json_get_integer(settings, "uid"), json_get_integer(settings, "gid"));
    if (result < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_because(failure, result ?: -errno, "mayfly-storage cannot give up root");
    return syscall_filter_install("", ioctls, failure);
}

static int start(const json_t *settings, int counters, struct failure *failure) {
    if (service_share_counters(counters, failure) < 0 ||
        (!*json_get_string(settings, "master_key") && startup_use_own_key(failure) < 0))
        return failure->error;
    return confine(settings, failure) ?: startup_open_store(failure);
}

int main(void) {
    AUTO_JSON json_t *settings = NULL;
    struct message_fds files = {{-1}};
    struct failure failure;
    json_setup();
    cautious_now();
    /* A signal meant for the daemon reaches the core, whose leaving ends this. */
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        signal(signals[i], SIG_IGN);
    if (rpc_receive(STORAGE_SOCKET_FD, &settings, &files) < 0) {
        log_error("only mayflyd starts this program");
        return EXIT_FAILURE;
    }
    bool starts = equal(json_get_string(settings, "op"), "start");
    int result = startup_read(settings, &failure)
                     ?: starts ? start(settings, files.fds[0], &failure)
                               : 0;
    message_fds_close(&files);
    service_reply(STORAGE_SOCKET_FD, json_pack("{s:s*}", "user", objects_user()),
                  result < 0 ? &failure : NULL);
    if (starts && result == 0)
        service_run(STORAGE_SOCKET_FD);
    /* Threads may be at work, so no exit handler may pull a library from under them. */
    _exit(EXIT_SUCCESS);
}
