#include "lib/egress/confine.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "lib/macros.h"

static const int common_calls[] = {
    /* Memory. */
    SCMP_SYS(brk),
    SCMP_SYS(munmap),
    SCMP_SYS(mremap),
    SCMP_SYS(madvise),
    /* Descriptors that it has. */
    SCMP_SYS(read),
    SCMP_SYS(write),
    SCMP_SYS(recvfrom),
    SCMP_SYS(recvmsg),
    SCMP_SYS(close),
    SCMP_SYS(getsockname),
    SCMP_SYS(getsockopt),
    SCMP_SYS(setsockopt),
    /* OpenSSL's generator, and its locks. */
    SCMP_SYS(getrandom),
    SCMP_SYS(rt_sigprocmask), /* from glibc 2.41, getrandom begins with it */
    SCMP_SYS(getpid),
    SCMP_SYS(futex),
    /* The time, where the kernel cannot answer without a call. */
    SCMP_SYS(clock_gettime),
    SCMP_SYS(gettimeofday),
    SCMP_SYS(time),
    SCMP_SYS(restart_syscall),
    SCMP_SYS(exit_group),
    -1,
};

static bool allow_with(scmp_filter_ctx filter, int call, uint64_t mask, uint64_t first_argument) {
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 1,
                            SCMP_A0(SCMP_CMP_MASKED_EQ, mask, first_argument)) == 0;
}

/* A filter cannot read the flags of clone3. The C library then takes clone. */
static bool allow(scmp_filter_ctx filter, int call) {
    if (call == SCMP_SYS(clone))
        return allow_with(filter, call, CLONE_THREAD, CLONE_THREAD) &&
               seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0) == 0;
    if (call == SCMP_SYS(socket))
        return allow_with(filter, call, UINT32_MAX, AF_INET) &&
               allow_with(filter, call, UINT32_MAX, AF_INET6) &&
               allow_with(filter, call, UINT32_MAX, AF_UNIX) &&
               seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 2, SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
                                SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE)) == 0;
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0) == 0;
}

static bool allow_all(scmp_filter_ctx filter, const int *calls, bool *opens) {
    bool good = true;
    for (; *calls != -1; calls++) {
        good &= allow(filter, *calls);
        *opens |= *calls == SCMP_SYS(openat);
    }
    return good;
}

static bool allow_without(scmp_filter_ctx filter, int call, unsigned argument, uint64_t bits) {
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 1,
                            SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bits, 0)) == 0;
}

void confine(const int *calls) {
    bool opens = false;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    if (!filter || seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0 ||
        !allow_all(filter, common_calls, &opens) || !allow_all(filter, calls, &opens) ||
        !allow_without(filter, SCMP_SYS(mmap), 2, PROT_EXEC) ||
        !allow_without(filter, SCMP_SYS(mprotect), 2, PROT_EXEC) ||
        !allow_without(filter, SCMP_SYS(sendto), 3, MSG_FASTOPEN) ||
        !allow_without(filter, SCMP_SYS(sendmsg), 2, MSG_FASTOPEN) ||
        (!opens && seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOENT), SCMP_SYS(openat), 0) < 0) ||
        seccomp_load(filter) < 0)
        abort();
    seccomp_release(filter);
}

void refuse_new_connections(void) {
    static const int calls[] = {SCMP_SYS(socket), SCMP_SYS(socketpair), SCMP_SYS(connect),
                                SCMP_SYS(bind), SCMP_SYS(sendmmsg)};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
        if (!filter ||
            seccomp_rule_add(filter, SCMP_ACT_ERRNO(calls[i] == SCMP_SYS(connect) ? 0 : EACCES),
                             calls[i], 0) < 0)
            abort();
    if (seccomp_load(filter) < 0)
        abort();
    seccomp_release(filter);
}
