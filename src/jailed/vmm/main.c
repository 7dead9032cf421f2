/* mayfly-vmm: runs one guest.
 *
 * The launcher starts it inside its jail, with /dev/kvm and a control socket. The main thread is
 * the I/O thread: it serves the control socket and the devices. Privilege falls in two more steps,
 * both before it reads a kernel, a snapshot or a guest: /dev/kvm is closed, then seccomp goes on.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "jailed/common/report.h"
#include "jailed/common/requests.h"
#include "jailed/vmm/bus.h"
#include "jailed/vmm/machine.h"
#include "lib/cleanup.h"
#include "lib/poller.h"
#include "mayfly/layer_format.h"

static bool started;
/* Of a capture whose runs are yet to be sent. */
static int capture_stream = -1;
static bool capture_is_whole;

static void confine(void) {
    /* Compiled from seccomp_policy.c. */
    static struct sock_filter instructions[] = {
#include "seccomp_filter.inc"
    };
    struct sock_fprog program = {.len = ARRAY_SIZE(instructions), .filter = instructions};
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) != 0)
        stop("cannot install the seccomp filter");
}

static void serve(const struct vmm_request *request, const struct message_fds *files) {
    uint32_t last_file = request->flags & (VMM_FLAG_LAZY | VMM_FLAG_WORKING_SET);
    bool is_boot = request->operation == VMM_BOOT && files->count == VMM_FD_BOOT_COUNT &&
                   request->layer_count == 0 && !last_file;
    bool is_restore = request->operation == VMM_RESTORE && request->layer_count <= LAYERS_MAX &&
                      request->volume_count <= VMM_VOLUMES_MAX &&
                      last_file != (VMM_FLAG_LAZY | VMM_FLAG_WORKING_SET) &&
                      files->count == VMM_FD_RESTORE_COUNT + request->layer_count +
                                          request->volume_count + !!last_file;

    if (!started && (is_boot || is_restore)) {
        started = true;
        machine_create(request, files->fds);
        confine();
        if (is_boot)
            machine_boot(files->fds);
        else
            machine_restore(request, files->fds);
    } else if (started && request->operation == VMM_PAUSE) {
        machine_pause();
    } else if (started && request->operation == VMM_RESUME) {
        machine_resume(request->flags & VMM_FLAG_SEALED);
    } else if (machine_is_paused() && request->operation == VMM_CAPTURE &&
               files->count == VMM_FD_CAPTURE_COUNT) {
        machine_capture_state(files->fds[VMM_FD_CAPTURE_STATE], request->flags & VMM_FLAG_BASE);
        capture_stream = files->fds[VMM_FD_CAPTURE_STREAM];
        capture_is_whole = request->flags & VMM_FLAG_WHOLE;
    } else if (started && request->operation == VMM_LIMIT_DISK && files->count == 0) {
        bus_limit_disk(&request->disk_rate);
    } else if (started && request->operation == VMM_ATTACH_TAP && files->count == 1) {
        bus_attach_tap(files->fds[0]);
    } else if (started && request->operation == VMM_ATTACH_VOLUMES && files->count > 0 &&
               files->count <= VMM_VOLUMES_MAX) {
        bus_attach_volumes(files->fds, files->count, request->flags);
    } else {
        stop("request %u is malformed or out of turn", request->operation);
    }
}

int main(void) {
    prctl(PR_SET_NAME, "mayfly-vmm");
    /* A write past the file size limit is an error like any other. */
    signal(SIGXFSZ, SIG_IGN);
    requests_listen(serve);

    for (;;) {
        poller_wait(-1);
        pthread_mutex_lock(&bus_lock);
        poller_dispatch();
        while (machine_is_paused()) {
            if (capture_stream >= 0)
                machine_capture_runs(take_fd(&capture_stream), capture_is_whole);
            requests_serve_alone();
        }
        pthread_mutex_unlock(&bus_lock);
    }
}
