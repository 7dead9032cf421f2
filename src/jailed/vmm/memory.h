/* The guest's RAM: one host mapping between guard pages, seen by the guest as one or two regions.
 *
 * guest_memory_at is the only way from a guest address to a pointer. The guest can change what is
 * behind that pointer at any moment, so whatever steers the VMM is copied out, once. */
#pragma once

#include <stdbool.h>

#include "jailed/vmm/dirty_bitmap.h"
#include "lib/macros.h"

#define GUEST_PAGE ((uint64_t)4096)

struct memory_region {
    uint64_t address; /* in the guest */
    uint64_t offset;  /* in the mapping */
    uint64_t size;
};

/* Of the mapping. */
struct memory_range {
    uint64_t start, end;
};

struct guest_memory {
    uint8_t *mapping;
    uint64_t size;
    struct memory_region regions[2];
    unsigned region_count;
    /* A bit for each page of the mapping. The VMM's own writes, which KVM's dirty log misses, are
     * there at once. */
    struct dirty_bitmap dirty;
    /* A bit for each page at which guest_memory_map_file has cut the mapping in two. */
    uint64_t *cuts, cut_count;
    bool is_lazy; /* until the pager has filled it, which it does by whole spans */
};

enum memory_access {
    MEMORY_READ,
    MEMORY_WRITE,
};

/* RAM starts at zero, and what would lie between `hole_start` and `hole_end` moves past it. */
int guest_memory_init(struct guest_memory *memory, uint64_t size, uint64_t hole_start,
                      uint64_t hole_end);

/* Backs a part of the mapping at once, with huge pages if the host has them. It may do nothing. */
void guest_memory_populate(struct guest_memory *memory, uint64_t offset, uint64_t size,
                           enum memory_access access);

/* NULL unless the range lies whole within one region. */
void *guest_memory_at(struct guest_memory *memory, uint64_t address, uint64_t size,
                      enum memory_access access);

bool guest_memory_read(struct guest_memory *memory, uint64_t address, void *data, size_t size);
bool guest_memory_write(struct guest_memory *memory, uint64_t address, const void *data,
                        size_t size);

/* Makes a part that guest_memory_at gave for writing read as that range of a file, which must never
 * change. It shares the host's cache until the guest writes to it. Returns false unless the part is
 * whole pages and the mapping has room for more pieces; the caller then reads the file instead. */
bool guest_memory_map_file(struct guest_memory *memory, void *part, uint64_t size, int fd,
                           uint64_t file_offset);

/* Gives whole pages of the mapping back to the host. They then read as zeros. */
int guest_memory_discard(struct guest_memory *memory, uint64_t offset, uint64_t size);
