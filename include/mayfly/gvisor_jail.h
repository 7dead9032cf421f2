/* What the launcher puts in a gVisor jail's root, where the keeper finds it. Besides these there
 * is only a /proc of its own, a few harmless devices, and /tmp. */
#pragma once

#include <stdint.h>

/* The guest's root: the image, under a private disk. */
#define JAIL_GUEST_ROOT "/guest"
/* Its two layers, read-only, from which the keeper tells what has changed. */
#define JAIL_IMAGE "/image"
#define JAIL_UPPER "/upper"
/* A folder on the private disk, beside the guest's root. */
#define JAIL_SCRATCH "/scratch"
/* Followed by its index: each of the session's volumes. */
#define JAIL_VOLUME_PREFIX "/volume-"
/* Likewise: the two layers of one whose changes are the session's own. */
#define JAIL_VOLUME_LOWER_PREFIX "/volume-lower-"
#define JAIL_VOLUME_UPPER_PREFIX "/volume-upper-"
#define JAIL_RUNSC "/runsc"
/* The programs that runsc looks for beside itself. */
#define JAIL_SIDECARS "/gvisor-bin"
/* For a restore: mayfly/checkpoint_format.h. */
#define JAIL_CHECKPOINT "/checkpoint"
#define JAIL_AGENT "/agent"
/* The counters of the jail's own cgroup, where the host has them. */
#define JAIL_MEMORY_EVENTS "/memory-events"
#define JAIL_MEMORY_STATISTICS "/memory-statistics"
#define JAIL_TASK_EVENTS "/task-events"
/* Its limit is this much above the session's size: jailed/keeper/memory_watch.h. */
#define JAIL_SPARE_MEMORY ((uint64_t)128 << 20)

/* Under gVisor the agent has this argument, and its standard input is a SOCK_SEQPACKET socket to
 * the keeper: lib/multiplexer.h. */
#define AGENT_GVISOR_ARGUMENT "--gvisor"
/* A file system that gVisor keeps itself, in one file in JAIL_SCRATCH. It is many times faster than
 * the root, and can carry overlays. Only a checkpoint saves it. */
#define SCRATCH_IN_GUEST "/run/scratch"
/* Until it has started. */
#define AGENT_IN_GUEST "/run/mayfly-agent"
