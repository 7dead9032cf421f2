/* A working set: the memory of a base snapshot that its clones are sure to touch.
 *
 * It is a sealed file in memory, on huge pages, which the core makes and VMMs map. It has copies of
 * whole chunks of the base's memory, in rising order, and then a trailer. It is never stored. */
#pragma once

#include <stdint.h>

#define WORKING_SET_CHUNK ((uint64_t)2 << 20)
#define WORKING_SET_CHUNKS_MAX 64
#define WORKING_SET_RUNS_MAX 2048

/* Where Linux has its code and its constants. Every working set has these chunks. */
#define KERNEL_TEXT_START (8 * WORKING_SET_CHUNK)
#define KERNEL_TEXT_BYTES (5 * WORKING_SET_CHUNK)

struct page_run {
    uint32_t first, count;
};

struct working_set_trailer {
    uint32_t chunk_count, run_count;
    uint32_t chunks[WORKING_SET_CHUNKS_MAX];
    struct page_run written[WORKING_SET_RUNS_MAX];
};
