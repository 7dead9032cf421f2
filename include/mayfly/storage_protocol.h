/* What the core may ask of mayfly-storage, which alone holds the store's keys. Messages are those
 * of lib/rpc.h, and docs/internals/protocols.md lists them. Both programs start together from one
 * installation, so the format needs no version. */
#pragma once

#include <stdatomic.h>

#include "mayfly/checkpoint_format.h"

#define STORAGE_SOCKET_FD 3

/* The folders in which an owner's manifests lie. */
#define SNAPSHOTS_FOLDER "snapshots"
#define PAUSED_FOLDER "paused"
/* The folders that the core may write itself, and whose objects this service does not encrypt. */
#define AUDIT_FOLDER "audit/1"
#define CATALOG_NOTES_FOLDER "catalog/1"
#define USAGE_FOLDER "usage/1"

/* The parts of a snapshot. */
enum part {
    /* Streams: a piece has `size` bytes, at `offset`. */
    PART_ARCHIVE,
    PART_STATE,
    /* Pages: a piece is the span at `offset`, and has those in `pages` one after the other. */
    PART_DISK,
    PART_MEMORY,
    /* Streams again: each of a checkpoint's files. */
    PART_CHECKPOINT,
    PART_COUNT = PART_CHECKPOINT + CHECKPOINT_FILE_COUNT,
};

/* In memory that both have mapped. */
struct storage_counters {
    atomic_uint_least64_t bytes_read, bytes_written; /* since the start */
    uint64_t reserved_disk_bytes;                    /* which the core sets */
};
