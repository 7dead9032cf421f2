/* What the launcher puts in a gVisor jail's root, where the keeper finds it. Besides these there
 * is only a /proc of its own, a few harmless devices, and /tmp. */
#pragma once

/* The guest's root: the image, under a private disk. */
#define JAIL_GUEST_ROOT "/guest"
/* Its two layers, read-only, from which the keeper tells what has changed. */
#define JAIL_IMAGE "/image"
#define JAIL_UPPER "/upper"
/* Followed by its index: each of the session's volumes. */
#define JAIL_VOLUME_PREFIX "/volume-"
#define JAIL_RUNSC "/runsc"
#define JAIL_AGENT "/agent"
#define JAIL_SHIM "/shim"
/* The counters of the jail's own cgroup, where the host has them. */
#define JAIL_MEMORY_EVENTS "/memory-events"
#define JAIL_TASK_EVENTS "/task-events"

/* Under gVisor the agent has this argument, and its standard input is a SOCK_SEQPACKET socket on
 * which each connection from the core arrives as a descriptor. */
#define AGENT_GVISOR_ARGUMENT "--gvisor"
/* Where the guest has guest-shim/old_gvisor.c, built. */
#define GUEST_SHIM "/run/mayfly-old-gvisor.so"
