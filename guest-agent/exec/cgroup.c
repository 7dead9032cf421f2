#include "guest-agent/exec/cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

#define ROOT "/sys/fs/cgroup"
#define RESERVED_MEMORY (48 * MIB)

static int work = -1;

struct name {
    char text[32];
};

static struct name name_of(uint64_t number) {
    struct name name;
    snprintf(name.text, sizeof name.text, "exec-%lu", number);
    return name;
}

int cgroups_prepare(void) {
    struct sysinfo system;
    if (sysinfo(&system) < 0 ||
        write_text(AT_FDCWD, ROOT "/cgroup.subtree_control", "+cpu +memory +pids") < 0 ||
        mkdir(ROOT "/work", 0755) < 0)
        return log_errno("cannot make the commands' cgroup");

    work = open(ROOT "/work", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uint64_t memory = system.totalram * system.mem_unit;
    if (write_text(work, "cgroup.subtree_control", "+memory") < 0 ||
        write_text(work, "memory.max", "%lu", memory - RESERVED_MEMORY) < 0)
        return log_errno("cannot limit the commands' cgroup");
    return 0;
}

int cgroups_limit_processes(int64_t count, struct failure *failure) {
    int result = write_text(work, "pids.max", "%ld", count);
    return result < 0 ? fail_because(failure, result, "cannot limit processes") : 0;
}

int cgroup_create(uint64_t number) {
    struct name name = name_of(number);
    if (mkdirat(work, name.text, 0755) < 0)
        return -errno;
    int cgroup = openat(work, name.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return cgroup < 0 ? -errno : cgroup;
}

void cgroup_kill(int cgroup) {
    write_text(cgroup, "cgroup.kill", "1");
}

/* From a file of "key value" lines. `key` has the space. */
static uint64_t read_counter(int cgroup, const char *file, const char *key) {
    char text[512], *rest;
    read_text(cgroup, file, text, sizeof text);
    uint64_t value = 0;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        parse_number(after_prefix(line, key) ?: "", 10, &value);
    return value;
}

bool cgroup_is_empty(int cgroup) {
    return read_counter(cgroup, "cgroup.events", "populated ") == 0;
}

uint64_t cgroup_cpu_time(int cgroup) {
    return read_counter(cgroup, "cpu.stat", "usage_usec ");
}

bool cgroup_ran_out_of_memory(int cgroup) {
    return read_counter(cgroup, "memory.events", "oom_kill ") > 0;
}

bool cgroup_remove(uint64_t number) {
    return unlinkat(work, name_of(number).text, AT_REMOVEDIR) == 0 || errno == ENOENT;
}
