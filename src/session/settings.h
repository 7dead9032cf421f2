/* What the operator decides about sessions. */
#pragma once

#include "isolation/sandbox.h"

#define SIZES_MAX 16
#define DISK_BYTES_MIN (16 * MIB)
#define DEFAULT_TENANT "default"

struct size {
    char name[32];
    uint64_t vcpus, memory_bytes, disk_bytes, processes;
};

struct session_settings {
    char *default_image, *default_size;
    uint64_t max_sessions, max_timeout_s, max_disk_bytes, max_processes;
    struct size sizes[SIZES_MAX];
    size_t size_count;

    char *warm; /* IMAGE:SIZE pairs that always have a pool; if empty, the defaults */
    uint64_t pool_min, pool_max;
};

/* In any letter case. NULL if there is none. */
const struct size *size_find(const struct session_settings *settings, const char *name);
struct shape shape_of(const struct image *image, const struct size *size);
