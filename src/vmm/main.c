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
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/message.h"
#include "base/poller.h"
#include "vmm/bus.h"
#include "vmm/machine.h"
#include "vmm/report.h"

static struct watch connection = {.fd = -1};
static bool started, saved;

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
    if (request->version != VMM_PROTOCOL_VERSION)
        stop("the core speaks protocol %u, and this VMM %d", request->version,
             VMM_PROTOCOL_VERSION);

    bool is_boot = request->operation == VMM_BOOT && files->count == VMM_FD_BOOT_COUNT;
    bool is_restore = request->operation == VMM_RESTORE && files->count == VMM_FD_RESTORE_COUNT;
    bool is_save = request->operation == VMM_SAVE && files->count == VMM_FD_SAVE_COUNT;
    if (!started && (is_boot || is_restore)) {
        started = true;
        machine_create(request, files->fds);
        confine();
        (is_boot ? machine_boot : machine_restore)(files->fds);
    } else if (started && is_save) {
        machine_save(files->fds);
        saved = true;
    } else {
        stop("request %u is malformed or out of turn", request->operation);
    }
    report_done();
}

static void disconnect(void) {
    report_to(-1);
    watch_close(&connection);
}

static void on_request(struct watch *watch, uint32_t events) {
    struct vmm_request request;
    struct message_fds files;
    if (message_receive(watch->fd, &request, sizeof request, &files) == 0)
        serve(&request, &files);
    else if (started)
        disconnect(); /* the guest runs on, and the next core will connect */
    else
        stop("the core left before it gave the VMM a guest");

    /* The disk is now a layer of the snapshot, which nothing may write to again. */
    if (saved)
        _exit(0);
}

static void on_listener(struct watch *watch, uint32_t events) {
    int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    disconnect();
    connection = (struct watch){.fd = fd, .ready = on_request};
    report_to(fd);
    must(watch_set(&connection, EPOLLIN), "epoll_ctl");
}

int main(void) {
    static struct watch listener = {.fd = VMM_CONTROL_FD, .ready = on_listener};
    prctl(PR_SET_NAME, "mayfly-vmm");
    /* A write past the file size limit is an error like any other. */
    signal(SIGXFSZ, SIG_IGN);
    must(poller_init(), "epoll_create");
    must(watch_set(&listener, EPOLLIN), "epoll_ctl");

    for (;;) {
        poller_wait(-1);
        pthread_mutex_lock(&bus_lock);
        poller_dispatch();
        pthread_mutex_unlock(&bus_lock);
    }
}
