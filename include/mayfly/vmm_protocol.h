/* What the core and a VMM say to each other, over the VMM's SOCK_SEQPACKET control socket.
 *
 * Under gVisor the keeper stands in for the VMM, and takes only VMM_BOOT, VMM_RESTORE, VMM_CAPTURE
 * and VMM_LIST_CHANGES.
 *
 * A VMM outlives the core that started it and accepts a new control connection at any time, so
 * every message carries the version. The VMM opens no file: all arrive as descriptors. */
#pragma once

#include <stdint.h>

#define VMM_PROTOCOL_VERSION 1

/* The descriptors that a VMM is started with. */
#define VMM_KVM_FD 3
#define VMM_CONTROL_FD 4
#define VMM_USERFAULT_FD 5 /* /dev/userfaultfd, or /dev/null on a host without it */

#define VMM_VCPUS_MAX 32
#define VMM_MEMORY_MIB_MIN 128
#define VMM_MEMORY_MIB_MAX 131072
#define VMM_DISK_BLOCK 4096
#define VMM_DISK_BYTES_MAX ((uint64_t)1 << 40)
/* One disk has a session's volumes side by side, each with this much room. */
#define VMM_VOLUMES_MAX 8
#define VMM_VOLUME_BYTES_MAX ((uint64_t)1 << 40)

enum vmm_operation {
    VMM_BOOT = 1,
    VMM_RESTORE,
    VMM_LIMIT_DISK = 4,
    /* Carries one descriptor, which takes the place of any earlier one. */
    VMM_ATTACH_TAP,
    /* Carries a file for each. The guest can write to one that is open for that, within its size.
     */
    VMM_ATTACH_VOLUMES,
    /* Both may be repeated. The guest's monotonic clock stands still between them. */
    VMM_PAUSE,
    VMM_RESUME,
    /* Of a paused machine. Its state is written before the reply, and its runs follow that. */
    VMM_CAPTURE,
    /* For a keeper. Carries the file to write the list to: lib/changes.h. */
    VMM_LIST_CHANGES,
};

/* Neither is zero. */
struct disk_rate {
    uint64_t bytes_per_s, operations_per_s;
};

/* For a whole capture of a machine that has booted: its pages will be a base, not a layer. */
#define VMM_FLAG_BASE 1u
/* For a capture: all that differs from the base, and not only from the last layer. */
#define VMM_FLAG_WHOLE 4u
/* For a resume: the capture just made has become a layer. */
#define VMM_FLAG_SEALED 8u
/* For a restore: the layer has lazy extents. */
#define VMM_FLAG_LAZY 16u
/* For a keeper: the guest gets SCRATCH_IN_GUEST. */
#define VMM_FLAG_SCRATCH 32u
/* For a restore that is not lazy: its base has a working set. */
#define VMM_FLAG_WORKING_SET 64u
/* For a boot, the byte from here up is the CPU's template: lib/cpu_features.h. */
#define VMM_CPU_TEMPLATE_SHIFT 8
/* The image's file, or that volume's, never changes and is not compressed. So what the guest reads
 * of it is worth mapping, in place of a copy. */
#define VMM_FLAG_MAP_IMAGE 128u
#define VMM_FLAG_MAP_VOLUME(index) (0x10000u << (index))

/* The order of the descriptors in each request. */
enum vmm_start_fd {
    VMM_FD_VSOCK_LISTENER,
    VMM_FD_CONSOLE,
    VMM_FD_KEEPER_COUNT,
    /* For a keeper: a file with a JSON array of the volumes, each with its "path". */
    VMM_FD_VOLUME_PATHS = VMM_FD_KEEPER_COUNT,

    VMM_FD_IMAGE = VMM_FD_KEEPER_COUNT,
    VMM_FD_DISK,
    VMM_FD_COMMON_COUNT,

    VMM_FD_KERNEL = VMM_FD_COMMON_COUNT,
    VMM_FD_INITRAMFS,
    VMM_FD_BOOT_COUNT,

    VMM_FD_BASE_STATE = VMM_FD_COMMON_COUNT,
    VMM_FD_BASE_MEMORY,
    VMM_FD_BASE_DISK,
    /* Then each layer from the lowest, each volume, and by the flags the pager's listener or the
     * working set. */
    VMM_FD_RESTORE_COUNT,
};

enum vmm_capture_fd {
    VMM_FD_CAPTURE_STATE,
    VMM_FD_CAPTURE_SPOOL = VMM_FD_CAPTURE_STATE, /* for a keeper: from LAUNCHER_MAKE_SPOOL */
    VMM_FD_CAPTURE_STREAM,
    VMM_FD_CAPTURE_COUNT,
};

#define VMM_STATE_BYTES_MAX 262144

struct vmm_request {
    uint32_t version;
    uint32_t operation;
    uint32_t flags;
    uint32_t vcpus;
    uint64_t memory_bytes;
    uint64_t image_bytes;
    uint64_t disk_bytes;
    struct disk_rate disk_rate;
    uint32_t layer_count, volume_count;
};

enum vmm_report_kind {
    VMM_DONE = 1,     /* the last request succeeded */
    VMM_STOPPED,      /* the VMM is about to exit, and `text` says why */
    VMM_OVER_QUOTA,   /* the same, because a limit was hit */
    VMM_INCOMPATIBLE, /* the same, because this host cannot run the snapshot */
    /* From a keeper, unasked and in turn: the jail uses more than its size, and no longer does. */
    VMM_SHORT_OF_MEMORY,
    VMM_RELIEVED,
};

struct vmm_report {
    uint32_t version;
    uint32_t kind;
    char text[248];
};

/* The console file: a count of all bytes ever written, then a ring with the last of them. */
#define VMM_CONSOLE_RING_BYTES 65536

struct vmm_console {
    uint64_t written;
    char ring[VMM_CONSOLE_RING_BYTES];
};
