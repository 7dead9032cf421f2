/* Both run on the host's libraries, whose calls change from release to release. So a call that
 * is not listed fails, with EPERM, where a jailed program would be killed. */
#include "lib/syscall_filter.h"

#include <asm/ioctls.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"

static const char usual_calls[] =
    /* Memory. */
    "brk madvise mremap munmap "
    /* Its files. */
    "access chdir chmod close close_range copy_file_range dup dup2 dup3 faccessat faccessat2 "
    "fadvise64 fallocate fchdir fchmod fchmodat fchown fcntl fdatasync flock fstat fstatfs fsync "
    "ftruncate getcwd getdents64 link linkat lseek lstat memfd_create mkdir mkdirat newfstatat "
    "openat pipe2 pread64 pwrite64 read readlink readlinkat readv rename renameat renameat2 rmdir "
    "sendfile stat statfs statx symlink symlinkat syncfs unlink unlinkat utimensat write writev "
    /* Sockets. */
    "bind connect getpeername getsockname getsockopt recvfrom recvmsg sendmmsg "
    "sendmsg sendto setsockopt shutdown socketpair "
    /* Waiting, and the time. */
    "clock_getres clock_gettime clock_nanosleep epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 "
    "epoll_wait eventfd2 futex gettimeofday nanosleep poll ppoll pselect6 restart_syscall "
    "sched_yield time timerfd_create timerfd_settime "
    /* Threads and signals. */
    "exit exit_group rseq rt_sigaction rt_sigprocmask rt_sigreturn set_robust_list sigaltstack "
    "signalfd4 "
    /* Questions. */
    "getegid geteuid getgid getpid getrandom getrusage gettid getuid sched_getaffinity sysinfo "
    "uname ";

static const int families[] = {AF_UNIX, AF_INET, AF_INET6};
static const int protections[] = {PROT_WRITE, PROT_EXEC};
static const uint32_t ioctls[] = {FIONBIO, FIONREAD, TCGETS};

#define NAMESPACES                                                                                \
    (CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUSER | \
     CLONE_NEWUTS)

static int allow_named(scmp_filter_ctx filter, const char *names) {
    AUTO_FREE char *copy = copy_string(names);
    int result = 0;
    for (char *rest = copy; *rest && result == 0;)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW,
                                  seccomp_syscall_resolve_name(strsep(&rest, " ")), 0);
    return result;
}

#define ALLOW_IF(call, ...)                                                    \
    seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, SCMP_SYS(call),             \
                           ARRAY_SIZE(((struct scmp_arg_cmp[]){__VA_ARGS__})), \
                           (struct scmp_arg_cmp[]){__VA_ARGS__})

static int allow_by_argument(scmp_filter_ctx filter, const unsigned *more_ioctls) {
    int result = 0;
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        result |= ALLOW_IF(socket, SCMP_A0(SCMP_CMP_EQ, families[i]));
    for (size_t i = 0; i < ARRAY_SIZE(ioctls); i++)
        result |= ALLOW_IF(ioctl, SCMP_A1(SCMP_CMP_EQ, ioctls[i]));
    for (; *more_ioctls; more_ioctls++)
        result |= ALLOW_IF(ioctl, SCMP_A1(SCMP_CMP_EQ, *more_ioctls));
    /* Never both. Libraries load their modules when they first need them. */
    for (size_t i = 0; i < ARRAY_SIZE(protections); i++)
        result |= ALLOW_IF(mmap, SCMP_A2(SCMP_CMP_MASKED_EQ, protections[i], 0)) |
                  ALLOW_IF(mprotect, SCMP_A2(SCMP_CMP_MASKED_EQ, protections[i], 0));
    /* The resolver asks for the host's addresses. */
    result |=
        ALLOW_IF(socket, SCMP_A0(SCMP_CMP_EQ, AF_NETLINK), SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE));
    /* abort. */
    result |= ALLOW_IF(tgkill, SCMP_A0(SCMP_CMP_EQ, getpid()));
    result |= ALLOW_IF(clone, SCMP_A0(SCMP_CMP_MASKED_EQ, NAMESPACES | CLONE_THREAD, CLONE_THREAD));
    /* A filter cannot read its flags. The C library then takes clone. */
    result |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    return result < 0 ? -EINVAL : 0;
}

int syscall_filter_install(const char *more_calls, const unsigned *more_ioctls,
                           struct failure *failure) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int result = filter ? seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, true) : -ENOMEM;
    result = result ?: seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    result = result ?: allow_named(filter, usual_calls) ?: allow_named(filter, more_calls);
    result = result ?: allow_by_argument(filter, more_ioctls) ?: seccomp_load(filter);
    seccomp_release(filter);
    return result < 0 ? fail_because(failure, result, "cannot install the seccomp filter") : 0;
}
