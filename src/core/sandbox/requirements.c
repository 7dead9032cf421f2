#include "core/sandbox/requirements.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "core/sandbox/gvisor/runsc.h"
#include "lib/cleanup.h"
#include "lib/cpu_features.h"
#include "lib/host.h"
#include "lib/io.h"
#include "lib/program.h"
#include "lib/text.h"
#include "mayfly/launcher_protocol.h"

/* Debian 12's, and the oldest that is tested. */
#define LINUX_OLDEST "6.1"
#define LINUX_WITHOUT_MOVES "6.12"

/* The CPU comes first: some hosts have a /dev/kvm without it, which must not even be opened. */
static int find_kvm(struct failure *failure) {
    if (!cpu_can_virtualise())
        return fail(failure, -ENOTSUP, "this CPU offers no hardware virtualisation (vmx or svm)");
    if (access("/dev/kvm", F_OK) < 0)
        return fail(failure, -ENOENT,
                    "there is no /dev/kvm; `modprobe kvm_intel` or `modprobe kvm_amd` loads it");
    return 0;
}

const char *isolation_choose(const struct isolation_settings *settings,
                             struct failure *ret_reason) {
    struct cgroup_layout layout;
    if (!equal(settings->kind, "auto")) {
        fail(ret_reason, 0, "the config asks for it");
        return settings->kind;
    }
    if (find_kvm(ret_reason) < 0)
        return "gvisor";
    if (cgroup_layout_find(settings->cgroup, &layout, ret_reason) == 0 && layout.version == 1) {
        fail(ret_reason, 0, "KVM sandboxes need cgroups v2, and this host has v1");
        return "gvisor";
    }
    fail(ret_reason, 0, "this host has hardware virtualisation");
    return "kvm";
}

static void check_limit(struct findings *findings, const struct isolation_settings *settings,
                        unsigned number, bool is_enforced, const char *fix) {
    const char *name = limit_names[number];
    if (is_enforced)
        finding(findings, VERDICT_OK, name, "the limit is enforced");
    else if (settings->unenforced & 1u << number)
        finding(findings, VERDICT_WARNING, name,
                "the limit is not enforced, as the config accepts. %s", fix);
    else
        finding(findings, VERDICT_FAILURE, name,
                "this host cannot enforce the limit. %s, or accept that with [jail] "
                "accept_unenforced = %s",
                fix, name);
}

static void check_cgroups(bool is_kvm, const struct isolation_settings *settings,
                          struct findings *findings) {
    struct cgroup_layout layout;
    struct failure failure;
    if (cgroup_layout_find(settings->cgroup, &layout, &failure) < 0) {
        finding(findings, VERDICT_FAILURE, "cgroups", "%s", failure.text);
        return;
    }
    if (is_kvm && layout.version == 1) {
        finding(findings, VERDICT_FAILURE, "cgroups",
                "KVM sandboxes need cgroups v2, and this host has v1. Boot with "
                "systemd.unified_cgroup_hierarchy=1");
        return;
    }
    finding(findings, VERDICT_OK, "cgroups", "version %d", layout.version);
    /* A VMM limits its disk's rate itself. */
    for (unsigned i = 0; i <= (is_kvm ? CONTROLLER_PIDS : CONTROLLER_IO); i++) {
        char fix[128];
        snprintf(fix, sizeof fix,
                 layout.version == 2 ? "Write +%s to cgroup.subtree_control above [jail] cgroup"
                                     : "Mount the %s controller",
                 controller_names[i][layout.version - 1]);
        check_limit(findings, settings, i, layout.has[i], fix);
    }
}

static void check_kernel(struct findings *findings) {
    struct utsname system;
    uname(&system);
    if (strverscmp(system.release, LINUX_OLDEST) < 0)
        finding(findings, VERDICT_FAILURE, "kernel", "Linux %s is too old. Install %s or later",
                system.release, LINUX_OLDEST);
    else
        finding(findings, VERDICT_OK, "kernel", "Linux %s", system.release);
    if (access(MKE2FS, X_OK) < 0)
        finding(findings, VERDICT_FAILURE, "mke2fs", "it is missing. Install e2fsprogs");
}

static bool setting_is(const char *path, const char *value) {
    char text[32];
    return read_text(AT_FDCWD, path, text, sizeof text) == 0 && equal(text, value);
}

static void check_cpu(const struct isolation_settings *settings, struct findings *findings) {
    const struct cpu_features own = features_of_this_cpu(),
                              wanted = features_for_boot(cpu_template_named(settings->cpu), &own);
    const struct feature_names missing = features_missing(&wanted, &own);
    if (*missing.text)
        finding(findings, VERDICT_FAILURE, "guest cpu",
                "this CPU lacks %s. Set [guest] cpu to less than %s", missing.text, settings->cpu);
    else
        finding(findings, VERDICT_OK, "guest cpu", "%s", settings->cpu);
}

/* Older kernels move a thread of their own into each new machine's cgroup. */
static void check_cgroup_moves(struct findings *findings) {
    struct utsname system;
    AUTO_BUFFER struct buffer mounts = {0};
    uname(&system);
    if (strverscmp(system.release, LINUX_WITHOUT_MOVES) < 0 &&
        !setting_is("/sys/module/kvm/parameters/nx_huge_pages", "never\n") &&
        read_file("/proc/self/mounts", 16 * MIB, &mounts) == 0 &&
        !strstr(mounts.data, "favordynmods"))
        finding(findings, VERDICT_WARNING, "start time",
                "on this kernel each new guest waits for RCU, and holds up the others. Run at each "
                "boot: mount -o remount,favordynmods /sys/fs/cgroup");
    else
        finding(findings, VERDICT_OK, "start time", "no new guest waits for the cgroups' lock");
}

static void check_kvm(const struct isolation_settings *settings, struct findings *findings) {
    struct failure failure;
    if (find_kvm(&failure) < 0)
        finding(findings, VERDICT_FAILURE, "virtualisation",
                "%s. Turn on VT-x or AMD-V, or nested virtualisation; or set isolation = gvisor",
                failure.text);
    else
        finding(findings, VERDICT_OK, "virtualisation", "the CPU has it, and KVM is loaded");
    check_cpu(settings, findings);
    check_cgroup_moves(findings);

    /* Root may be allowed what a VMM is not. */
    AUTO_CLOSE int ring = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
    if (ring < 0 || setting_is("/proc/sys/kernel/io_uring_disabled", "1\n"))
        finding(findings, VERDICT_FAILURE, "io_uring",
                "guests' disks need it. Run: sysctl kernel.io_uring_disabled=0");
    else
        finding(findings, VERDICT_OK, "io_uring", "allowed");
    if (access(settings->kernel, R_OK) < 0)
        finding(findings, VERDICT_FAILURE, "guest kernel", "cannot read %s. Set [guest] kernel",
                settings->kernel);
}

static void check_gvisor(const struct isolation_settings *settings, struct findings *findings) {
    struct failure failure;
    uint64_t release;
    bool has_kvm = find_kvm(&failure) == 0;
    finding(findings, VERDICT_OK, "virtualisation", "gVisor needs none, and %s",
            has_kvm ? "this host could use KVM instead" : failure.text);
    if (runsc_probe(settings->runsc, &release, &failure) < 0)
        finding(findings, VERDICT_FAILURE, "runsc", "%s", failure.text);
    else
        finding(findings, VERDICT_OK, "runsc", "release %lu, on systrap", release);

    if (setting_is("/proc/sys/user/max_user_namespaces", "0\n") ||
        access("/proc/self/ns/user", F_OK) < 0)
        finding(findings, VERDICT_FAILURE, "user namespaces",
                "runsc's jail needs them. Run: sysctl user.max_user_namespaces=65536");
    else
        finding(findings, VERDICT_OK, "user namespaces", "allowed");
    check_limit(findings, settings, __builtin_ctz(UNENFORCED_DISK),
                access("/dev/loop-control", F_OK) == 0, "Run `modprobe loop`");
}

void isolation_check(const char *name, const struct isolation_settings *settings,
                     struct findings *findings) {
    bool is_kvm = equal(name, "kvm");
    (is_kvm ? check_kvm : check_gvisor)(settings, findings);
    check_cgroups(is_kvm, settings, findings);
    check_kernel(findings);
}
