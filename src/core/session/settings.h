/* What the operator decides about sessions. A reload changes it in place. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "lib/config/ini_file.h"

#define SIZES_MAX 16

#define DISK_BYTES_MIN (16 * MIB)

struct size {
    char name[SECTION_NAME_CAPACITY];
    uint64_t vcpus, memory_bytes, disk_bytes, processes;
    struct disk_rate disk_rate;
};

struct session_settings {
    char *default_image, *default_size;
    uint64_t max_sessions, max_timeout_s, max_disk_bytes, max_processes;
    struct disk_rate max_disk_rate;
    struct size sizes[SIZES_MAX];
    size_t size_count;

    double cpu_overcommit, memory_overcommit, disk_overcommit;
    uint64_t reserved_memory_bytes, reserved_disk_bytes;
    uint64_t kept_percent; /* of the host, for tenants that have little of it */

    uint64_t shed_low_percent; /* of the host, past which tenants of low priority are refused */
    char *warm; /* IMAGE:SIZE pairs that always have a pool; if empty, the defaults */
    uint64_t pool_min, pool_max;

    double pause_in_memory_s;
};

void sessions_configure(const struct session_settings *settings);
const struct session_settings *session_settings(void);

/* In any letter case. NULL if there is none. */
const struct size *size_find(const struct session_settings *settings, const char *name);
struct shape shape_of(const struct image *image, const struct size *size);
