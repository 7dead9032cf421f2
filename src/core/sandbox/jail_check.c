#include "core/sandbox/jail_check.h"

#include <sys/stat.h>

#include "core/sandbox/usage.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"

#define FILE_BYTES_MAX (4 * MIB)
#define REPORT "Run no hostile code on this host, and report this as SECURITY.md says"

struct process {
    struct buffer status, mounts;
    struct stat devices; /* each network namespace has a file of its own that lists them */
};

static int read_part(const char *pid, const char *name, struct buffer *text) {
    AUTO_FREE char *path = format_string("/proc/%s/%s", pid, name);
    return read_file(path, FILE_BYTES_MAX, text);
}

static bool read_process(const char *pid, struct process *process) {
    AUTO_FREE char *devices = format_string("/proc/%s/net/dev", pid);
    return read_part(pid, "status", &process->status) == 0 &&
           read_part(pid, "mountinfo", &process->mounts) == 0 &&
           stat(devices, &process->devices) == 0;
}

static void free_process(struct process *process) {
    buffer_free(&process->status);
    buffer_free(&process->mounts);
}

static const char *field_of(const struct process *process, const char *name) {
    AUTO_FREE char *label = format_string("\n%s:\t", name);
    const char *found = strstr(process->status.data, label);
    return found ? found + strlen(label) : "";
}

static unsigned count_pids(const struct process *process) {
    unsigned count = 1;
    for (const char *next = field_of(process, "NSpid"); *next && *next != '\n'; next++)
        count += *next == '\t';
    return count;
}

static bool has_own_uid(const struct process *process, const struct process *core) {
    return strtoull(field_of(process, "Uid"), NULL, 10) >= isolation_settings()->first_uid;
}

/* runsc has capabilities, but in a user namespace of its own. */
static bool has_no_privileges(const struct process *process, const struct process *core) {
    return *field_of(process, "NoNewPrivs") == '1' &&
           (equal(isolation->name, "gvisor") || !strtoull(field_of(process, "CapPrm"), NULL, 16));
}

/* Under gVisor, those that the guest talks to. The keeper and runsc's command only start them. */
static bool has_filter(const struct process *process, const struct process *core) {
    return *field_of(process, "Seccomp") == '2' ||
           (equal(isolation->name, "gvisor") && count_pids(process) == count_pids(core) + 1);
}

static bool has_own_pids(const struct process *process, const struct process *core) {
    return count_pids(process) > count_pids(core);
}

/* The host's root is a device and a folder on it, such as a subvolume of btrfs. */
static bool has_own_root(const struct process *process, const struct process *core) {
    AUTO_FREE char *mounts = copy_string(core->mounts.data);
    for (char *rest = mounts, *line; (line = strsep(&rest, "\n"));) {
        int begin = 0, end = 0, after = 0;
        (void)sscanf(line, "%*s %*s%n %*s %*s %n/%n", &begin, &end, &after);
        if (!after || line[after] != ' ')
            continue;
        line[end] = '\0';
        if (strstr(process->mounts.data, line + begin))
            return false;
    }
    return true;
}

static bool has_own_network(const struct process *process, const struct process *core) {
    return process->devices.st_ino != core->devices.st_ino;
}

static const struct {
    const char *name, *holds, *is_broken;
    bool (*test)(const struct process *process, const struct process *core);
} properties[] = {
    {"uid", "its own", "has a uid of the host's", has_own_uid},
    {"privileges", "none, and none to gain", "has privileges", has_no_privileges},
    {"system calls", "filtered", "has no filter", has_filter},
    {"processes", "its own alone", "sees the host's processes", has_own_pids},
    {"files", "a root of its own", "sees the host's root", has_own_root},
    {"network", "a namespace of its own", "is in the host's network", has_own_network},
};

void jail_check(int slot, struct findings *findings) {
    AUTO_FREE char *list = sandbox_cgroup_file(slot, CONTROLLER_MEMORY, "cgroup.procs");
    AUTO_BUFFER struct buffer pids = {0};
    struct process core = {0};
    const char *culprits[ARRAY_SIZE(properties)] = {0};
    unsigned seen = 0;
    char *rest = read_file(list, FILE_BYTES_MAX, &pids) == 0 && read_process("self", &core)
                     ? pids.data
                     : NULL;
    for (const char *pid; (pid = strsep(&rest, "\n")) && *pid;) {
        struct process process = {0};
        /* Without memory, it has just ended, or is a thread that KVM keeps for the machine. */
        bool is_there = read_process(pid, &process) && *field_of(&process, "VmSize");
        seen += is_there;
        for (size_t i = 0; is_there && i < ARRAY_SIZE(properties); i++)
            culprits[i] = properties[i].test(&process, &core) ? culprits[i] : pid;
        free_process(&process);
    }
    free_process(&core);

    if (!seen)
        finding(findings, VERDICT_FAILURE, "processes",
                "none of those in %s can be read. Mount /proc without hidepid", list);
    for (size_t i = 0; seen && i < ARRAY_SIZE(properties); i++) {
        if (culprits[i])
            finding(findings, VERDICT_FAILURE, properties[i].name, "process %s %s. " REPORT,
                    culprits[i], properties[i].is_broken);
        else
            finding(findings, VERDICT_OK, properties[i].name, "%s", properties[i].holds);
    }
}
