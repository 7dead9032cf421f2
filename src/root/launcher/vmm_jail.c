/* A VMM's jail. Its root is empty, and the VMM adds the last layer, seccomp, itself. */
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>

#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/unprivileged.h"
#include "root/launcher/jail.h"
#include "root/launcher/network_namespaces.h"

/* One for each vsock connection and each vCPU, and the machine's own. */
#define DESCRIPTORS_MAX (1096 + VMM_VCPUS_MAX)
/* The I/O thread, io_uring's workers, KVM's own, and a gateway. */
#define HELPER_TASKS 16
/* Each vCPU's thread can use one CPU at most, so this is left for those tasks. Without it a busy
 * guest would have its own disk and network throttled. */
#define HELPER_CPUS 1
/* The VMM and some page cache; page tables and KVM's bookkeeping add a part of the guest's size. */
#define OVERHEAD_BYTES (64 * MIB)
#define OVERHEAD_PART 64

static uid_t first_uid;

/* The launcher itself moves into the empty root, which each jail then copies. */
static int prepare(const struct launcher_settings *settings) {
    first_uid = settings->first_uid;
    /* Some hosts have a /dev/kvm without these, which cannot run our guest and may fall over. */
    if (!cpu_can_virtualise()) {
        log_error("this CPU offers no hardware virtualisation");
        return -ENOTSUP;
    }
    int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (kvm < 0)
        return log_errno("cannot open /dev/kvm");

    if (unshare(CLONE_NEWNS) < 0 || enter_empty_root() < 0)
        return log_errno("mayflyd needs root with CAP_SYS_ADMIN; cannot make an empty root");
    return kvm;
}

static struct cgroup_limits limits_for(const struct launcher_request *request) {
    uint64_t memory = request->memory_mib * MIB;
    return (struct cgroup_limits){request->vcpus + HELPER_CPUS,
                                  memory + memory / OVERHEAD_PART + OVERHEAD_BYTES,
                                  request->vcpus + HELPER_TASKS};
}

static int enter(const struct launcher_request *request, struct failure *failure) {
    uid_t uid = first_uid + request->slot;
    if (!network_namespace_enter_empty(request->slot))
        return fail_errno(failure, "cannot make its namespaces");
    if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){request->file_bytes, request->file_bytes}) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS_MAX, DESCRIPTORS_MAX}) < 0 ||
        !enter_cgroup_namespace() || become_unprivileged(uid, uid) < 0)
        return fail_errno(failure, "cannot give up root");
    return 0;
}

const struct jail_kind vmm_jail = {"kvm",      "mayfly-vmm", prepare,
                                   limits_for, enter,        network_namespace_keep_for};
