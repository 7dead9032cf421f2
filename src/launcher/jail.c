#include "launcher/jail.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "mayfly/vmm_protocol.h"

#define NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)
#define FIRST_SPARE_FD (VMM_CONTROL_FD + 1)

static const struct jail_kind *kind;
static int program = -1, null_device = -1, device = -1;

int pivot_here(void) {
    return syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0
               ? -errno
               : 0;
}

int jail_prepare(const struct jail_kind *given, const struct launcher_settings *settings) {
    kind = given;
    null_device = open("/dev/null", O_RDWR | O_CLOEXEC);
    AUTO_CLOSE int helpers = open(settings->helpers_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    program = openat(helpers, kind->program, O_RDONLY | O_CLOEXEC);
    if (null_device < 0 || program < 0)
        return log_errno("cannot open /dev/null, or %s/%s", settings->helpers_dir, kind->program);
    device = kind->prepare(settings) ?: null_device;
    return MIN(device, 0);
}

/* Lays out the descriptors that the program expects, and marks all others to close. The ones that
 * are still needed were opened after several others, and so lie past these places. */
static bool arrange_descriptors(int control_listener) {
    int wanted[FIRST_SPARE_FD] = {
        null_device,
        null_device,
        null_device,
        [VMM_KVM_FD] = device,
        [VMM_CONTROL_FD] = control_listener,
    };
    for (int i = 0; i < FIRST_SPARE_FD; i++)
        wanted[i] = fcntl(wanted[i], F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
    for (int i = 0; i < FIRST_SPARE_FD; i++)
        if (dup2(wanted[i], i) < 0)
            return false;
    return close_range(FIRST_SPARE_FD, ~0u, CLOSE_RANGE_CLOEXEC) == 0;
}

/* Returns only if it fails. */
static void become_jailed(const struct launcher_request *request, int control_listener,
                          struct failure *failure) {
    sigset_t none;
    sigemptyset(&none);
    if (unshare(CLONE_NEWCGROUP) < 0 || setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
        !arrange_descriptors(control_listener) || setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0) {
        fail_errno(failure, "cannot set up its process");
    } else if (kind->enter(request, failure) == 0) {
        execveat(program, "", (char *[]){(char *)kind->program, NULL}, (char *[]){NULL},
                 AT_EMPTY_PATH);
        fail_errno(failure, "cannot run %s", kind->program);
    }
}

static int spawn(const struct launcher_request *request, int control_listener,
                 struct failure *failure) {
    /* This fails while the slot's last cgroup exists, so no two sandboxes ever share a uid. */
    struct cgroup_limits limits = kind->limits_for(request);
    int result = cgroup_create(request->slot, &limits);
    if (result < 0)
        return fail_because(failure, result, "cannot make its cgroup");

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(failure, "cannot make a pipe");
    AUTO_CLOSE int outcome = ends[0];
    long child = cgroup_fork(request->slot, NAMESPACES);
    if (child == 0) {
        become_jailed(request, control_listener, failure);
        write_all(ends[1], failure, sizeof *failure);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    if (child < 0)
        return fail_because(failure, (int)child, "cannot make its namespaces");
    return TEMP_FAILURE_RETRY(read(outcome, failure, sizeof *failure)) == 0 ? 0 : failure->error;
}

int jail_spawn(const struct launcher_request *request, int control_listener) {
    struct failure failure = {.error = -EIO};
    int result = spawn(request, control_listener, &failure);
    if (result < 0)
        log_error("the jail in slot %u: %s", request->slot, failure.text);
    return result;
}
