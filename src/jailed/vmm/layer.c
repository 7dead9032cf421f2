#include "jailed/vmm/layer.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/bitmap.h"
#include "lib/io.h"
#include "mayfly/layer_format.h"

/* A short run is cheaper to copy than to map, and a process has only so many mappings. */
#define MAPPED_PAGES_MIN 4
#define MAPPINGS_MAX 16384

static unsigned mappings;

static void clear_pages(uint8_t *start, uint64_t size) {
    for (uint8_t *page = start; page < start + size; page += LAYER_PAGE)
        if (!page_is_zero(page))
            memset(page, 0, LAYER_PAGE);
}

static int place_pages(uint8_t *start, const struct extent *extent, int fd) {
    uint64_t size = extent->count * LAYER_PAGE, offset = extent->first * LAYER_PAGE;
    bool has_data = extent->kind == EXTENT_DATA;
    if (extent->kind == EXTENT_LAZY ||
        (extent->count >= MAPPED_PAGES_MIN && mappings++ < MAPPINGS_MAX))
        return mmap(start, size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE | (has_data ? 0 : MAP_ANONYMOUS),
                    has_data ? fd : -1, has_data ? (off_t)offset : 0) == MAP_FAILED
                   ? -errno
                   : 0;
    if (has_data)
        return read_all_at(fd, start, size, offset);
    clear_pages(start, size);
    return 0;
}

static int apply_extent(struct guest_memory *memory, struct disk *disk, unsigned index,
                        const struct extent *extent, int (*make_lazy)(void *start, uint64_t size)) {
    uint64_t blocks = disk->dirty->count, end = (uint64_t)extent->first + extent->count;
    if (end <= blocks && extent->kind == EXTENT_DATA) {
        bitmap_fill(disk->present[index], extent->first, extent->count, true);
        bitmap_fill(disk->dirty->sealed.written, extent->first, extent->count, true);
        return 0;
    }
    if (extent->first < blocks || end > blocks + memory->dirty.count || extent->kind > EXTENT_LAZY)
        return -EBADMSG;

    uint64_t page = extent->first - blocks;
    uint8_t *start = memory->mapping + page * LAYER_PAGE;
    if (extent->kind == EXTENT_ZERO)
        dirty_bitmap_note_zeroed(&memory->dirty, &memory->dirty.sealed, page, extent->count);
    else
        bitmap_fill(memory->dirty.sealed.written, page, extent->count, true);
    return place_pages(start, extent, disk->fds[index])
               ?: extent->kind == EXTENT_LAZY ? make_lazy(start, extent->count * LAYER_PAGE)
                                              : 0;
}

int layer_apply(struct guest_memory *memory, struct disk *disk, unsigned index,
                int (*make_lazy)(void *start, uint64_t size)) {
    struct layer_trailer trailer;
    struct extent extents[512];
    uint64_t offset = disk->size + memory->size;
    int result = read_all_at(disk->fds[index], &trailer, sizeof trailer, offset);
    if (result < 0 || trailer.version != LAYER_FORMAT_VERSION)
        return result ?: -EBADMSG;

    offset += sizeof trailer;
    for (size_t done = 0, count; done < trailer.extent_count && result == 0; done += count) {
        count = MIN(trailer.extent_count - done, ARRAY_SIZE(extents));
        result = read_all_at(disk->fds[index], extents, count * sizeof *extents,
                             offset + done * sizeof *extents);
        for (size_t i = 0; i < count && result == 0; i++)
            result = apply_extent(memory, disk, index, &extents[i], make_lazy);
    }
    return result;
}
