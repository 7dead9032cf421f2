#include "jailed/keeper/spec.h"

#include <errno.h>

#include "lib/json.h"
#include "mayfly/gvisor_jail.h"

#define OPEN_FILES_MAX 65536
#define SCRATCH_HINT "dev.gvisor.spec.mount.scratch."

/* Root in the guest has what it has in a container, and its own addresses to set.
 * gVisor honours these; the host gives none. */
static json_t *root_capabilities(void) {
    static const char *const names[] = {
        "CHOWN",  "DAC_OVERRIDE", "FOWNER",     "FSETID",           "KILL",      "SETGID",
        "SETUID", "SETPCAP",      "SYS_CHROOT", "SYS_RESOURCE",     "SYS_ADMIN", "SYS_PTRACE",
        "MKNOD",  "AUDIT_WRITE",  "SETFCAP",    "NET_BIND_SERVICE", "NET_ADMIN",
    };
    AUTO_JSON json_t *list = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        json_array_append_new(list, json_sprintf("CAP_%s", names[i]));
    return json_pack("{s:O, s:O, s:O}", "bounding", list, "effective", list, "permitted", list);
}

static json_t *mount_of(const char *type, const char *source, const char *destination,
                        json_t *options) {
    return json_pack("{s:s, s:s, s:s, s:o}", "type", type, "source", source, "destination",
                     destination, "options", options);
}

static json_t *mounts(const struct vmm_request *request) {
    AUTO_JSON json_t *size = json_sprintf("size=%lu", request->memory_bytes / 2);
    return json_pack(
        "[o, o, o, o, o, o]", mount_of("proc", "proc", "/proc", json_array()),
        mount_of("tmpfs", "shm", "/dev/shm", json_pack("[s, s, O]", "nosuid", "mode=1777", size)),
        mount_of("tmpfs", "run", "/run", json_pack("[s, s, O]", "nosuid", "mode=755", size)),
        mount_of("bind", JAIL_AGENT, AGENT_IN_GUEST, json_pack("[s, s]", "bind", "ro")),
        mount_of("cgroup", "cgroup", "/sys/fs/cgroup", json_array()),
        /* Unless it is told otherwise, runsc puts an empty /tmp in memory. */
        mount_of("bind", JAIL_GUEST_ROOT "/tmp", "/tmp", json_pack("[s]", "bind")));
}

static json_t *with_volumes(json_t *list, int volume_paths) {
    AUTO_JSON json_t *volumes = json_loadfd(volume_paths, 0, NULL);
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i);
        bool is_written = json_get_bool(volume, "writable") || json_get_bool(volume, "private");
        AUTO_JSON json_t *source = json_sprintf(JAIL_VOLUME_PREFIX "%zu", i);
        json_array_append_new(
            list, mount_of("bind", json_string_value(source), json_get_string(volume, "path"),
                           json_pack("[s, s, s]", "bind", is_written ? "rw" : "ro", "nosuid")));
    }
    return list;
}

static void add_scratch(json_t *spec, const struct vmm_request *request) {
    AUTO_JSON json_t *options = json_sprintf("rw,mode=700,size=%lu", request->disk_bytes);
    json_array_append_new(
        json_object_get(spec, "mounts"),
        mount_of("bind", JAIL_SCRATCH, SCRATCH_IN_GUEST, json_pack("[s, s]", "bind", "rw")));
    json_object_set_new(spec, "annotations",
                        json_pack("{s:s, s:s, s:s, s:O}", SCRATCH_HINT "source", JAIL_SCRATCH,
                                  SCRATCH_HINT "type", "tmpfs", SCRATCH_HINT "share", "container",
                                  SCRATCH_HINT "options", options));
}

int spec_write(const char *path, const struct vmm_request *request, int volume_paths) {
    json_t *process =
        json_pack("{s:[s, s], s:s, s:[], s:{s:i, s:i}, s:o, s:[{s:s, s:i, s:i}]}", "args",
                  AGENT_IN_GUEST, AGENT_GVISOR_ARGUMENT, "cwd", "/", "env", "user", "uid", 0, "gid",
                  0, "capabilities", root_capabilities(), "rlimits", "type", "RLIMIT_NOFILE",
                  "hard", OPEN_FILES_MAX, "soft", OPEN_FILES_MAX);
    AUTO_JSON json_t *spec =
        json_pack("{s:s, s:s, s:o, s:{s:s}, s:o, s:{s:[{s:s, s:s}]}}", "ociVersion", "1.0.0",
                  "hostname", "mayfly", "process", process, "root", "path", JAIL_GUEST_ROOT,
                  "mounts", with_volumes(mounts(request), volume_paths), "linux", "namespaces",
                  "type", "network", "path", "/proc/self/ns/net");
    if (request->flags & VMM_FLAG_SCRATCH)
        add_scratch(spec, request);
    return json_dump_file(spec, path, 0) < 0 ? -errno : 0;
}
