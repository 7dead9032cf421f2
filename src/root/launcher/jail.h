/* A sandbox's jail: its cgroup, new namespaces, a root with nothing of the host's in it,
 * and a uid with no capability on the host. Each kind of isolation builds the last two its own way.
 */
#pragma once

#include <sys/types.h>

#include "root/launcher/cgroups.h"

/* From the command line, which the core wrote while it was still root. */
struct launcher_settings {
    uid_t first_uid;
    unsigned unenforced;
    const char *helpers_dir, *images_dir, *runsc, *state_dir;
};

struct jail_kind {
    const char *name;
    const char *program; /* the jail's init, in the helpers' folder */
    /* Once, at start-up. Logs what is wrong. May return a descriptor for VMM_KVM_FD, or zero. */
    int (*prepare)(const struct launcher_settings *settings);
    struct cgroup_limits (*limits_for)(const struct launcher_request *request);
    /* In the child: makes its root, its cgroup namespace and its uid. Says which step failed. */
    int (*enter)(const struct launcher_request *request, struct failure *failure);
    void (*before_fork)(uint32_t slot); /* optional */
};

/* A program to start in a slot's cgroup, with new mount, PID, IPC and UTS namespaces. */
struct inmate {
    const char *name;
    int program;
    int fds[3]; /* become descriptors 3 and up */
    int fd_count;
    uint64_t more_namespaces;
    int (*enter)(const struct launcher_request *request, struct failure *failure);
};

extern const struct jail_kind vmm_jail, gvisor_jail;

int jail_prepare(const struct jail_kind *kind, const struct launcher_settings *settings);

/* Returns once the jail's program has started, fully confined, or an error, which it has
 * logged, if one could not be built. */
int jail_spawn(const struct launcher_request *request, int control_listener);

/* Returns once the program has started. */
int jail_start(const struct inmate *inmate, const struct launcher_request *request,
               struct failure *failure);

/* Logs what is wrong. */
int open_helper(const struct launcher_settings *settings, const char *name);
/* In a new mount namespace. */
int enter_empty_root(void);
/* Makes the working folder, which is a mount, the root, and lets go of the old one. */
int pivot_here(void);
/* Each jail's last step as root. Where cgroups are mounted with nsdelegate, as systemd mounts them,
 * the cgroup's limits cannot be set from inside. */
bool enter_cgroup_namespace(void);

/* Under KVM the launcher leaves the host's mounts. The first notes them before that; with the
 * second, a child goes back. Each returns -1 on failure. */
int note_host_mounts(void);
int enter_host_mounts(void);
