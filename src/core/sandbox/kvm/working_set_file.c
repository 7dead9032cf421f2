#include "core/sandbox/kvm/working_set_file.h"

#include <fcntl.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "mayfly/working_set_format.h"

#define CHUNK_PAGES (WORKING_SET_CHUNK / LAYER_PAGE)
/* Each clone gets a copy of these pages, whether it writes them or not. */
#define WRITTEN_PAGES_MAX 4096
#define TEXT_CHUNKS (KERNEL_TEXT_BYTES / WORKING_SET_CHUNK)

/* An extent of whole chunks is memory that the guest gave back, or one large buffer. */
static void list_written(struct working_set_trailer *set, const struct buffer *extents,
                         const struct layer_shape *shape) {
    const uint64_t blocks = shape->disk_bytes / LAYER_PAGE;
    const struct extent *extent = (const struct extent *)extents->data;
    uint64_t pages = 0;
    for (size_t left = extents->size / sizeof *extent; left > 0; left--, extent++)
        if (extent->first >= blocks && extent->count < CHUNK_PAGES &&
            set->run_count < WORKING_SET_RUNS_MAX && (pages += extent->count) <= WRITTEN_PAGES_MAX)
            set->written[set->run_count++] =
                (struct page_run){extent->first - blocks, extent->count};
}

static bool is_written(const struct working_set_trailer *set, uint64_t chunk) {
    for (const struct page_run *run = set->written; run < set->written + set->run_count; run++)
        if (run->first / CHUNK_PAGES <= chunk &&
            chunk <= (run->first + run->count - 1) / CHUNK_PAGES)
            return true;
    return false;
}

static void choose_chunks(struct working_set_trailer *set, int base_memory, uint64_t memory_bytes) {
    uint64_t others = 0;
    for (uint64_t chunk = 0; chunk < memory_bytes / WORKING_SET_CHUNK; chunk++) {
        const uint64_t offset = chunk * WORKING_SET_CHUNK;
        if ((offset >= KERNEL_TEXT_START && offset < KERNEL_TEXT_START + KERNEL_TEXT_BYTES) ||
            (is_written(set, chunk) && !layer_has_hole(base_memory, offset, WORKING_SET_CHUNK) &&
             ++others <= WORKING_SET_CHUNKS_MAX - TEXT_CHUNKS))
            set->chunks[set->chunk_count++] = chunk;
    }
}

/* A host that has no huge page to spare keeps the small ones. */
static int copy_chunks(const struct working_set_trailer *set, int base_memory, int fd) {
    const uint64_t size = set->chunk_count * WORKING_SET_CHUNK;
    uint8_t *room =
        mmap(NULL, size + WORKING_SET_CHUNK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return -errno;
    uint8_t *chunks = mmap(room + -(uintptr_t)room % WORKING_SET_CHUNK, size,
                           PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
    int result = chunks == MAP_FAILED ? -errno : 0;
    for (uint64_t i = 0; i < set->chunk_count && result == 0; i++) {
        uint8_t *chunk = chunks + i * WORKING_SET_CHUNK;
        /* A chunk with no page at all does not collapse. */
        result = write_all_at(fd, "", 1, i * WORKING_SET_CHUNK);
        madvise(chunk, WORKING_SET_CHUNK, MADV_COLLAPSE);
        result = result
                     ?: read_all_at(base_memory, chunk, WORKING_SET_CHUNK,
                                    set->chunks[i] * WORKING_SET_CHUNK);
    }
    munmap(room, size + WORKING_SET_CHUNK);
    return result;
}

int working_set_file_make(int base_memory, int layer, const struct layer_shape *shape,
                          struct failure *failure) {
    AUTO_BUFFER struct buffer extents = {0};
    AUTO_FREE struct working_set_trailer *set = NEW(struct working_set_trailer);
    if (layer_read_extents(layer, shape, &extents, failure) < 0)
        return failure->error;
    list_written(set, &extents, shape);
    choose_chunks(set, base_memory, shape->memory_bytes);

    AUTO_CLOSE int fd = memfd_create("working-set", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int result = fd < 0 ? -errno
                        : write_all_at(fd, set, sizeof *set, set->chunk_count * WORKING_SET_CHUNK)
                              ?: copy_chunks(set, base_memory, fd);
    if (result == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0)
        result = -errno;
    AUTO_FREE char *path = format_string("/proc/self/fd/%d", fd);
    int read_only = result ?: open(path, O_RDONLY | O_CLOEXEC);
    return read_only < 0 ? fail_because(failure, result ?: -errno, "cannot copy its pages")
                         : read_only;
}
