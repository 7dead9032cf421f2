/* Each exec has a cgroup, which holds its whole process tree however it forks. They all lie in one
 * that leaves the agent some memory, process slots and CPU time. These limits are a convenience:
 * root in the guest can lift them, and the host's are the wall. */
#pragma once

#include <stdbool.h>

#include "base/failure.h"

int cgroups_prepare(void);
int cgroups_limit_processes(int64_t count, struct failure *failure);

/* Returns a descriptor for the new cgroup. */
int cgroup_create(uint64_t number);
void cgroup_kill(int cgroup);
bool cgroup_is_empty(int cgroup);
uint64_t cgroup_cpu_time(int cgroup);
bool cgroup_ran_out_of_memory(int cgroup);
/* Fails while a process is left in it. */
bool cgroup_remove(uint64_t number);
