/* The sandboxes' cgroups: one per slot, under one parent that lies outside the service's own, so
 * that they outlive the daemon. A slot is in use for exactly as long as its cgroup exists. */
#pragma once

#include "mayfly/launcher_protocol.h"

/* Makes the parent if need be, and takes it for this launcher alone. Logs what is wrong. */
int cgroups_open(const char *parent);
int cgroups_for_each(void (*visit)(uint32_t slot));

/* Makes a slot's cgroup with its limits, and returns a descriptor for it. */
int cgroup_create(const struct launcher_request *request);
int cgroup_kill(uint32_t slot);
/* -EBUSY while a process is left. */
int cgroup_remove(uint32_t slot);
