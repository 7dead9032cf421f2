/* What the core may ask of the launcher, over a SOCK_SEQPACKET pair.
 *
 * Requests have a fixed size and carry only numbers. A slot stands for one uid and one cgroup.
 * Both programs start together from one installation, so the format needs no version. */
#pragma once

#include "mayfly/vmm_protocol.h"

/* The launcher finds its end of the pair here. */
#define LAUNCHER_SOCKET_FD 3

#define LAUNCHER_SLOTS_MAX 65536
/* From the first uid: one for each slot; a second for each; gVisor's guests' own; one for each
 * slot's gateway; and one for each service. */
#define GATEWAY_UID_OFFSET (3 * LAUNCHER_SLOTS_MAX)
#define SERVICE_UID_OFFSET (4 * LAUNCHER_SLOTS_MAX)
#define LAUNCHER_UID_COUNT (SERVICE_UID_OFFSET + SERVICE_COUNT)

enum service {
    SERVICE_CONNECTOR,
    SERVICE_BROKER,
    SERVICE_PREVIEW,
    SERVICE_OUTBOUND,
    SERVICE_COUNT,
};

/* The limits that a host may lack: a bit for each cgroup controller that has one, and this. */
#define UNENFORCED_DISK (1u << 4)
/* In the state folder, followed by the slot: a gVisor jail's disk, which only root can open. */
#define JAIL_DISK_PREFIX "disk-"
/* Likewise, followed by its number: a checkpoint to restore. */
#define CHECKPOINT_PREFIX "sandboxes/checkpoint-"

enum launcher_operation {
    /* Starts a jailed VMM or keeper in a free slot. Carries one descriptor: its control listener.
     */
    LAUNCHER_SPAWN,
    /* Kills whatever is in a slot. A LAUNCHER_FREED message follows the reply in due course. */
    LAUNCHER_KILL,
    /* Changes the rate of a gVisor jail's disk. */
    LAUNCHER_LIMIT_DISK,
    /* Starts a gateway for the sandbox in a slot. Carries its control listener; under KVM, the
     * reply carries the tap. */
    LAUNCHER_SPAWN_GATEWAY,
    /* Puts up, or replaces, the firewall around the connector. */
    LAUNCHER_BUILD_FIREWALL,
    /* Starts an importer in a free slot, on a new artifact. Carries its socket. */
    LAUNCHER_SPAWN_IMPORTER,
    LAUNCHER_REMOVE_ARTIFACT,
    /* Of all that is in a slot. */
    LAUNCHER_FREEZE,
    LAUNCHER_THAW,
    /* Sets a gVisor jail's limit as for that size. -EBUSY if it uses more. */
    LAUNCHER_LIMIT_MEMORY,
    /* The reply carries an empty file system of that size for a gVisor jail, mounted nowhere. */
    LAUNCHER_MAKE_SPOOL,
    /* Runs mke2fs on the file that it carries, under the slot's uid. The reply carries a socket, on
     * which a struct failure follows. Its error is zero after a success. */
    LAUNCHER_FORMAT_DISK,
    LAUNCHER_OPERATION_COUNT,

    /* Messages that the launcher sends unasked. */
    LAUNCHER_FOUND, /* at start-up: this slot's cgroup exists */
    LAUNCHER_READY, /* the end of start-up, with a socket to each service */
    LAUNCHER_FREED, /* a killed slot's cgroup is gone */
};

#define FIREWALL_HOLES_MAX 64

/* An address and a port that the connector may reach, though they are not public. */
struct firewall_hole {
    uint8_t address[16];
    uint16_t port; /* zero ends the list */
    uint16_t protocol;
};

/* A volume as gVisor has it. */
struct launcher_volume {
    uint64_t artifact;     /* zero ends a list */
    uint64_t working_copy; /* for its writer: the disk of this name takes the changes */
    uint64_t room_bytes;   /* of that disk */
    uint64_t is_private;   /* the session's own disk takes them */
};

struct launcher_request {
    uint32_t operation;
    uint32_t slot;
    uint32_t vcpus;
    uint32_t memory_mib;
    uint64_t file_bytes; /* the largest file that the VMM may write, or the size of gVisor's disk */
    uint64_t artifact;   /* to make or remove; or for gVisor, the image's if it has one */
    uint64_t needs_network; /* of an importer */
    /* For gVisor alone. */
    uint64_t image_device, image_inode;              /* of its folder */
    struct launcher_volume volumes[VMM_VOLUMES_MAX]; /* an importer may get one, to copy */
    uint64_t processes;
    uint64_t checkpoint;    /* the number of its folder; zero for a cold start */
    uint64_t runsc_release; /* zero, unless it is an earlier one than the config names */
    struct disk_rate disk_rate;
    /* For the firewall alone. */
    struct firewall_hole holes[FIREWALL_HOLES_MAX];
};

struct launcher_reply {
    uint32_t operation;
    uint32_t slot;
    int32_t error; /* zero, or a negative errno */
};
