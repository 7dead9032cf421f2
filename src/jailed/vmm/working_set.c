#include "jailed/vmm/working_set.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include "jailed/vmm/pages.h"
#include "lib/bitmap.h"
#include "lib/io.h"
#include "mayfly/working_set_format.h"

static uint64_t text_in_file;

static void *map_private(void *place, uint64_t size, int fd, uint64_t offset) {
    return mmap(place, size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_NORESERVE | (place ? MAP_FIXED : 0), fd, (off_t)offset);
}

static int map_chunks(struct guest_memory *memory, int fd, const struct working_set_trailer *set,
                      uint64_t *mapped) {
    for (uint64_t start = 0, end = 0; start < set->chunk_count; start = end) {
        const uint64_t first = set->chunks[start], offset = first * WORKING_SET_CHUNK;
        while (++end < set->chunk_count && set->chunks[end] == first + end - start) {
        }
        const uint64_t size = (end - start) * WORKING_SET_CHUNK;
        if (offset + size > memory->size)
            return -EBADMSG;
        if (map_private(memory->mapping + offset, size, fd, start * WORKING_SET_CHUNK) ==
            MAP_FAILED)
            return -errno;
        bitmap_fill(mapped, first, end - start, true);
        if (offset <= KERNEL_TEXT_START)
            text_in_file = start * WORKING_SET_CHUNK + KERNEL_TEXT_START - offset;
    }
    return 0;
}

int working_set_map(struct guest_memory *memory, int fd, bool copies_written, uint64_t *mapped) {
    struct working_set_trailer set;
    int result = read_all_at(fd, &set, sizeof set, lseek(fd, 0, SEEK_END) - sizeof set);
    if (result < 0 || set.chunk_count > WORKING_SET_CHUNKS_MAX ||
        set.run_count > WORKING_SET_RUNS_MAX)
        return result ?: -EBADMSG;
    if ((result = map_chunks(memory, fd, &set, mapped)) < 0)
        return result;
    guest_memory_populate(memory, KERNEL_TEXT_START, KERNEL_TEXT_BYTES, MEMORY_READ);

    for (const struct page_run *run = set.written;
         copies_written && run < set.written + set.run_count; run++) {
        if ((uint64_t)run->first + run->count > memory->dirty.count)
            return -EBADMSG;
        /* One write, with no read before it, which would be a fault of its own. */
        for (uint64_t page = run->first; page < (uint64_t)run->first + run->count; page++)
            __atomic_fetch_or((volatile uint8_t *)memory->mapping + page * GUEST_PAGE, 0,
                              __ATOMIC_RELAXED);
    }
    return 0;
}

/* A page that once differed from the base may be like it again, and yet differ from a layer. */
int working_set_collect_dirty(struct guest_memory *memory, int fd) {
    const struct dirty_bitmap *dirty = &memory->dirty;
    uint8_t *base = map_private(NULL, KERNEL_TEXT_BYTES, fd, text_in_file);
    if (base == MAP_FAILED)
        return -errno;
    for (uint64_t offset = 0; offset < KERNEL_TEXT_BYTES; offset += GUEST_PAGE) {
        const uint64_t page = (KERNEL_TEXT_START + offset) / GUEST_PAGE;
        if (bitmap_get(dirty->sealed.written, page) || bitmap_get(dirty->sealed.zeroed, page) ||
            bitmap_get(dirty->recent.zeroed, page) ||
            memcmp(memory->mapping + page * GUEST_PAGE, base + offset, GUEST_PAGE) != 0)
            bitmap_set(dirty->recent.written, page);
    }
    return munmap(base, KERNEL_TEXT_BYTES);
}
