#include "launcher/jail.h"

#include <cpuid.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/unprivileged.h"
#include "mayfly/vmm_protocol.h"

#define NAMESPACES \
    (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)
/* One for each vsock connection, and the machine's own. */
#define DESCRIPTORS_MAX 1100
#define FIRST_SPARE_FD (VMM_CONTROL_FD + 1)

#define CPUID_VMX (1u << 5)
#define CPUID_SVM (1u << 2)

static int kvm = -1, vmm = -1, null_device = -1;

static bool cpu_can_virtualise(void) {
    unsigned eax, ebx, ecx, edx;
    return (__get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & CPUID_VMX)) ||
           (__get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) && (ecx & CPUID_SVM));
}

static int open_kvm(void) {
    /* Some hosts have a /dev/kvm without these, which cannot run our guest and may fall over. */
    if (!cpu_can_virtualise()) {
        log_error("this CPU offers no hardware virtualisation (vmx or svm). Turn it on in the "
                  "firmware, or turn on nested virtualisation for this VM");
        return -ENOTSUP;
    }
    kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    return kvm < 0 ? log_errno("load KVM with `modprobe kvm_intel` or `modprobe kvm_amd`; cannot "
                               "open /dev/kvm")
                   : 0;
}

static int enter_empty_root(void) {
    const unsigned long sealed = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
    /* Any folder that is sure to exist will do as the mount point. */
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("empty", "/dev", "tmpfs", sealed, "size=4k,mode=555") < 0 || chdir("/dev") < 0 ||
        syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return log_errno("mayflyd needs root with CAP_SYS_ADMIN; cannot make an empty root");
    return 0;
}

int jail_prepare(const char *vmm_path) {
    int result = open_kvm();
    if (result < 0)
        return result;
    null_device = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null_device < 0)
        return log_errno("cannot open /dev/null");
    vmm = open(vmm_path, O_RDONLY | O_CLOEXEC);
    return vmm < 0 ? log_errno("cannot open %s", vmm_path) : enter_empty_root();
}

static bool set_limit(int resource, rlim_t value) {
    return setrlimit(resource, &(struct rlimit){value, value}) == 0;
}

/* Lays out the descriptors that the VMM expects, and marks all others to close. */
static bool arrange_descriptors(const struct jail *jail) {
    int wanted[FIRST_SPARE_FD] = {
        null_device,
        null_device,
        null_device,
        [VMM_KVM_FD] = kvm,
        [VMM_CONTROL_FD] = jail->control_listener,
    };
    for (int i = 0; i < FIRST_SPARE_FD; i++)
        wanted[i] = fcntl(wanted[i], F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
    for (int i = 0; i < FIRST_SPARE_FD; i++)
        if (dup2(wanted[i], i) < 0)
            return false;
    return close_range(FIRST_SPARE_FD, ~0u, CLOSE_RANGE_CLOEXEC) == 0;
}

/* Returns only if it fails. `vmm` was opened after several others, so it lies past the places
 * that arrange_descriptors fills. */
static void become_vmm(const struct jail *jail) {
    sigset_t none;
    sigemptyset(&none);
    if (setsid() >= 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0 && arrange_descriptors(jail) &&
        set_limit(RLIMIT_FSIZE, jail->file_bytes) && set_limit(RLIMIT_NOFILE, DESCRIPTORS_MAX) &&
        set_limit(RLIMIT_CORE, 0) && become_unprivileged(jail->uid, jail->uid) == 0)
        execveat(vmm, "", (char *[]){(char *)"mayfly-vmm", NULL}, (char *[]){NULL}, AT_EMPTY_PATH);
}

int jail_spawn(const struct jail *jail) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int outcome = ends[0];
    AUTO_CLOSE int complaint = ends[1];

    /* Born in its cgroup: moving a process there later waits out a grace period. */
    struct clone_args arguments = {
        .flags = NAMESPACES | CLONE_INTO_CGROUP,
        .exit_signal = SIGCHLD,
        .cgroup = jail->cgroup,
    };
    long child = syscall(SYS_clone3, &arguments, sizeof arguments);
    if (child < 0)
        return -errno;
    if (child == 0) {
        become_vmm(jail);
        int error = errno;
        write_all(complaint, &error, sizeof error);
        _exit(EXIT_FAILURE);
    }

    close_fd(&complaint);
    int error = 0;
    return TEMP_FAILURE_RETRY(read(outcome, &error, sizeof error)) < 0 ? -errno : -error;
}
