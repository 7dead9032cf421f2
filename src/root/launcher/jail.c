#include "root/launcher/jail.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"

#define NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS)
#define FIRST_GIVEN_FD 3
#define FIRST_SPARE_FD 6

static const struct jail_kind *kind;
static int program = -1, null_device = -1, device = -1, userfault_device = -1;

int pivot_here(void) {
    return syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0
               ? -errno
               : 0;
}

int enter_empty_root(void) {
    const unsigned long sealed = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
    /* Any folder that is sure to exist will do as the mount point. */
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("empty", "/dev", "tmpfs", sealed, "size=4k,mode=555") < 0 || chdir("/dev") < 0)
        return -errno;
    return pivot_here();
}

bool enter_cgroup_namespace(void) {
    return unshare(CLONE_NEWCGROUP) == 0;
}

int open_helper(const struct launcher_settings *settings, const char *name) {
    AUTO_CLOSE int helpers = open(settings->helpers_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = openat(helpers, name, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? log_errno("cannot open %s/%s", settings->helpers_dir, name) : fd;
}

int jail_prepare(const struct jail_kind *given, const struct launcher_settings *settings) {
    kind = given;
    null_device = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null_device < 0)
        return log_errno("cannot open /dev/null");
    if (kind == &vmm_jail)
        userfault_device = open("/dev/userfaultfd", O_RDWR | O_CLOEXEC);
    program = open_helper(settings, kind->program);
    device = program < 0 ? program : kind->prepare(settings) ?: null_device;
    return MIN(device, 0);
}

/* Lays out the descriptors that the program expects, and marks all others to close. The ones that
 * are still needed were opened after several others, and so lie past these places. */
static bool arrange_descriptors(const struct inmate *inmate) {
    int wanted[FIRST_SPARE_FD], count = FIRST_GIVEN_FD + inmate->fd_count;
    for (int i = 0; i < count; i++) {
        wanted[i] = fcntl(i < FIRST_GIVEN_FD ? null_device : inmate->fds[i - FIRST_GIVEN_FD],
                          F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
        if (wanted[i] < 0)
            return false;
    }
    for (int i = 0; i < count; i++)
        if (dup2(wanted[i], i) < 0)
            return false;
    return close_range(count, ~0u, CLOSE_RANGE_CLOEXEC) == 0;
}

/* Returns only if it fails. */
static void become_jailed(const struct inmate *inmate, const struct launcher_request *request,
                          struct failure *failure) {
    sigset_t none;
    sigemptyset(&none);
    int result = cgroup_join(request->slot);
    if (result < 0) {
        fail_because(failure, result, "cannot join its cgroup");
    } else if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
               !arrange_descriptors(inmate) || setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0) {
        fail_errno(failure, "cannot set up its process");
    } else if (inmate->enter(request, failure) == 0) {
        execveat(inmate->program, "", (char *[]){(char *)inmate->name, NULL}, (char *[]){NULL},
                 AT_EMPTY_PATH);
        fail_errno(failure, "cannot run %s", inmate->name);
    }
}

int jail_start(const struct inmate *inmate, const struct launcher_request *request,
               struct failure *failure) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(failure, "cannot make a pipe");
    AUTO_CLOSE int outcome = ends[0];
    long child = cgroup_fork(request->slot, NAMESPACES | inmate->more_namespaces);
    if (child == 0) {
        become_jailed(inmate, request, failure);
        write_all(ends[1], failure, sizeof *failure);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    if (child < 0)
        return fail_because(failure, (int)child, "cannot make its namespaces");
    return TEMP_FAILURE_RETRY(read(outcome, failure, sizeof *failure)) == 0 ? 0 : failure->error;
}

int jail_spawn(const struct launcher_request *request, int control_listener) {
    const struct inmate inmate = {
        kind->program,
        program,
        {device, control_listener, userfault_device < 0 ? null_device : userfault_device},
        kind == &vmm_jail ? 3 : 2,
        .enter = kind->enter};
    struct failure failure = {.error = -EIO};
    /* This fails while the slot's last cgroup exists, so no two sandboxes ever share a uid. */
    struct cgroup_limits limits = kind->limits_for(request);
    int result = cgroup_create(request->slot, &limits);
    if (result == 0 && kind->before_fork)
        kind->before_fork(request->slot);
    result = result < 0 ? fail_because(&failure, result, "cannot make its cgroup")
                        : jail_start(&inmate, request, &failure);
    if (result < 0)
        log_error("the jail in slot %u: %s", request->slot, failure.text);
    return result;
}

static int host_mounts = -1;

int note_host_mounts(void) {
    return host_mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
}

int enter_host_mounts(void) {
    return setns(host_mounts, CLONE_NEWNS);
}
