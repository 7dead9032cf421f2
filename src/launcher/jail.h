/* The walls around a VMM: a uid, an empty root, new namespaces, no capabilities and its cgroup.
 * The VMM adds the last one, seccomp, itself. */
#pragma once

#include <sys/types.h>

struct jail {
    uid_t uid; /* also its gid */
    int cgroup;
    int control_listener;
    unsigned long file_bytes;
};

/* Opens what every VMM needs, then moves the launcher itself into an empty, read-only root, which
 * each jail copies. Logs what is wrong. */
int jail_prepare(const char *vmm_path);

/* Returns once the VMM's program has started, with all walls standing, or an error if one could
 * not be built. */
int jail_spawn(const struct jail *jail);
