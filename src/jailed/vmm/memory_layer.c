#include "jailed/vmm/memory_layer.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/io.h"

static bool holds_data(const struct guest_memory *memory, uint64_t offset) {
    static const uint8_t zeros[GUEST_PAGE];
    return bitmap_get(memory->dirty.recent.written, offset / GUEST_PAGE) &&
           memcmp(memory->mapping + offset, zeros, GUEST_PAGE) != 0;
}

void memory_layer_mark(struct memory_layer *layer, const struct guest_memory *memory) {
    *layer = (struct memory_layer){0};
    for (uint64_t offset = 0; offset < memory->size; offset += GUEST_PAGE)
        if (holds_data(memory, offset))
            bitmap_set(layer->chunks, offset / LAYER_CHUNK);
}

int memory_layer_map(const struct memory_layer *layer, const struct memory_layer *above,
                     struct guest_memory *memory, int fd) {
    for (uint64_t start = 0; start < memory->size;) {
        uint64_t end = start;
        while (end < memory->size && bitmap_get(layer->chunks, end / LAYER_CHUNK) &&
               !bitmap_get(above->chunks, end / LAYER_CHUNK))
            end += LAYER_CHUNK;
        if (end > start &&
            mmap(memory->mapping + start, MIN(end, memory->size) - start, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd, (off_t)start) == MAP_FAILED)
            return -errno;
        start = end + LAYER_CHUNK;
    }
    return 0;
}
