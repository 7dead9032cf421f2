/* All that a VMM may ask of the host's kernel once it has a guest. Anything else kills it.
 *
 * This program runs during the build, and writes the filter as the C initialiser that main.c
 * includes. So a VMM links no libseccomp, and spends no time compiling rules. */
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/kvm.h>
#include <linux/userfaultfd.h>
#include <seccomp.h>
#include <sys/mman.h>

#include "jailed/vmm/vcpus.h"
#include "lib/cleanup.h"

static const int plain_calls[] = {
    SCMP_SYS(epoll_wait),      /* the I/O thread's loop */
    SCMP_SYS(poll),            /* the control socket alone, while the guest is paused */
    SCMP_SYS(epoll_ctl),       /* connections come and go */
    SCMP_SYS(accept4),         /* on the listeners that it was given */
    SCMP_SYS(close),           /* connections, and files once they are loaded */
    SCMP_SYS(recvmsg),         /* control requests */
    SCMP_SYS(sendmsg),         /* control reports, captures, and vsock data to the host */
    SCMP_SYS(recvfrom),        /* the line that opens a vsock connection */
    SCMP_SYS(readv),           /* vsock data and packets to the guest */
    SCMP_SYS(writev),          /* packets from the guest */
    SCMP_SYS(pread64),         /* the kernel, a snapshot, and the disk for a capture */
    SCMP_SYS(pwrite64),        /* the console, and a snapshot */
    SCMP_SYS(lseek),           /* the size of a volume */
    SCMP_SYS(io_uring_enter),  /* disks, on rings that virtio/block.c has restricted */
    SCMP_SYS(clock_gettime),   /* the disk's rate, where the kernel cannot answer without a call */
    SCMP_SYS(timerfd_settime), /* a disk that waits for its rate */
    SCMP_SYS(getrandom),       /* the entropy device */
    SCMP_SYS(munmap),          /* a vsock connection's backlog */
    SCMP_SYS(futex),           /* the bus lock */
    SCMP_SYS(rt_sigreturn),    /* from the signal that kicks a vCPU */
    SCMP_SYS(restart_syscall), /* a wait that goes on after the process was stopped or frozen */
    SCMP_SYS(exit_group),
};

static const uint32_t ioctls[] = {
    /* Running. */
    KVM_RUN,
    KVM_IRQ_LINE,
    /* Booting, and restoring: a snapshot is hostile, so it is read under the filter. */
    KVM_SET_CPUID2, /* KVM takes no other table once a vCPU has run */
    KVM_SET_TSC_KHZ,
    KVM_SET_REGS,
    KVM_SET_SREGS,
    KVM_SET_MSRS,
    KVM_SET_MP_STATE,
    KVM_SET_XSAVE,
    KVM_SET_XCRS,
    KVM_SET_DEBUGREGS,
    KVM_SET_LAPIC,
    KVM_SET_VCPU_EVENTS,
    KVM_SET_CLOCK,
    KVM_SET_IRQCHIP,
    KVM_KVMCLOCK_CTRL,
    UFFDIO_REGISTER, /* of use only to one that is restored lazily, until all has arrived */
    /* Saving. */
    KVM_GET_REGS,
    KVM_GET_SREGS,
    KVM_GET_MSRS,
    KVM_GET_MP_STATE,
    KVM_GET_XSAVE,
    KVM_GET_XCRS,
    KVM_GET_DEBUGREGS,
    KVM_GET_LAPIC,
    KVM_GET_VCPU_EVENTS,
    KVM_GET_CLOCK,
    KVM_GET_IRQCHIP,
    KVM_GET_TSC_KHZ,
    KVM_CLEAR_DIRTY_LOG, /* the second half of the next, for a machine that has booted */
    KVM_GET_DIRTY_LOG,
};

static bool allow_if(scmp_filter_ctx filter, int call, struct scmp_arg_cmp condition) {
    return seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call, 1, &condition) == 0;
}

static bool add_rules(scmp_filter_ctx filter) {
    bool good = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) == 0;
    for (size_t i = 0; i < ARRAY_SIZE(plain_calls); i++)
        good &= seccomp_rule_add(filter, SCMP_ACT_ALLOW, plain_calls[i], 0) == 0;
    for (size_t i = 0; i < ARRAY_SIZE(ioctls); i++)
        good &= allow_if(filter, SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, ioctls[i]));
    /* The snapshot's memory, what the guest reads or gives back, and vsock backlogs; never code. */
    good &= allow_if(filter, SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_EQ, PROT_READ | PROT_WRITE));
    /* Attaching volumes, which only their own ring permits. */
    good &= allow_if(filter, SCMP_SYS(io_uring_register),
                     SCMP_A1(SCMP_CMP_EQ, IORING_REGISTER_FILES_UPDATE));
    /* Its PID namespace holds no one else to signal. */
    good &= allow_if(filter, SCMP_SYS(tgkill), SCMP_A2(SCMP_CMP_EQ, VCPU_KICK_SIGNAL));
    return good;
}

int main(void) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    AUTO_FCLOSE FILE *program = tmpfile();
    if (!filter || !program || !add_rules(filter) ||
        seccomp_export_bpf(filter, fileno(program)) < 0)
        return EXIT_FAILURE;
    seccomp_release(filter);

    rewind(program);
    struct sock_filter step;
    while (fread(&step, sizeof step, 1, program) == 1)
        printf("{%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
