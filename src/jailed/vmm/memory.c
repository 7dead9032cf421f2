#include "jailed/vmm/memory.h"

#include "jailed/vmm/pages.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "lib/bitmap.h"

#define GUARD_SIZE (2 * MIB)
#define HUGE_PAGE (2 * MIB)
/* Each piece costs the host's kernel some memory, and a process may have only 65,530. */
#define CUTS_MAX 16384

int guest_memory_init(struct guest_memory *memory, uint64_t size, uint64_t hole_start,
                      uint64_t hole_end) {
    uint8_t *guarded =
        mmap(NULL, size + 2 * GUARD_SIZE + HUGE_PAGE, PROT_NONE, LAZY_ANONYMOUS, -1, 0);
    if (guarded == MAP_FAILED)
        return -errno;
    uint8_t *mapping = guarded + GUARD_SIZE + -(uintptr_t)guarded % HUGE_PAGE;
    if (mprotect(mapping, size, PROT_READ | PROT_WRITE) < 0)
        return -errno;
    /* With huge pages, one touched byte would cost the host 2 MiB. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);

    uint64_t low = MIN(size, hole_start);
    *memory = (struct guest_memory){
        .mapping = mapping,
        .size = size,
        .regions = {{0, 0, low}, {hole_end, low, size - low}},
        .region_count = size > low ? 2 : 1,
        .cuts = map_pages(BITMAP_WORDS(size / GUEST_PAGE + 1) * sizeof(uint64_t)),
    };
    return memory->cuts ? dirty_bitmap_init(&memory->dirty, size / GUEST_PAGE) : -ENOMEM;
}

void guest_memory_populate(struct guest_memory *memory, uint64_t offset, uint64_t size,
                           enum memory_access access) {
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    madvise(memory->mapping + offset, size, MADV_HUGEPAGE);
    madvise(memory->mapping + offset, size,
            access == MEMORY_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

void *guest_memory_at(struct guest_memory *memory, uint64_t address, uint64_t size,
                      enum memory_access access) {
    for (unsigned i = 0; i < memory->region_count; i++) {
        const struct memory_region *region = &memory->regions[i];
        if (address < region->address || size > region->size ||
            address - region->address > region->size - size)
            continue;
        uint64_t offset = region->offset + (address - region->address);
        if (access == MEMORY_WRITE)
            bitmap_cover(memory->dirty.recent.written, offset, size, GUEST_PAGE);
        return memory->mapping + offset;
    }
    return NULL;
}

bool guest_memory_read(struct guest_memory *memory, uint64_t address, void *data, size_t size) {
    const void *source = guest_memory_at(memory, address, size, MEMORY_READ);
    if (!source)
        return false;
    memcpy(data, source, size);
    /* The compiler may not go back to guest memory in place of the copy. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return true;
}

bool guest_memory_write(struct guest_memory *memory, uint64_t address, const void *data,
                        size_t size) {
    void *target = guest_memory_at(memory, address, size, MEMORY_WRITE);
    if (!target)
        return false;
    memcpy(target, data, size);
    return true;
}

/* The range has become one piece. */
static void forget_cuts_within(struct guest_memory *memory, uint64_t offset, uint64_t size) {
    for (uint64_t page = offset / GUEST_PAGE + 1;
         memory->cut_count > 0 && page < (offset + size) / GUEST_PAGE; page++) {
        if (bitmap_get(memory->cuts, page)) {
            bitmap_fill(memory->cuts, page, 1, false);
            memory->cut_count--;
        }
    }
}

static void note_cut(struct guest_memory *memory, uint64_t offset) {
    memory->cut_count += !bitmap_get(memory->cuts, offset / GUEST_PAGE);
    bitmap_set(memory->cuts, offset / GUEST_PAGE);
}

bool guest_memory_map_file(struct guest_memory *memory, void *part, uint64_t size, int fd,
                           uint64_t file_offset) {
    uint64_t offset = (uint8_t *)part - memory->mapping;
    if ((offset | size | file_offset) % GUEST_PAGE != 0 || memory->cut_count + 2 > CUTS_MAX ||
        mmap(part, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
             (off_t)file_offset) == MAP_FAILED)
        return false;
    forget_cuts_within(memory, offset, size);
    note_cut(memory, offset);
    note_cut(memory, offset + size);
    return true;
}

/* MADV_DONTNEED would bring back the bytes of the snapshot below. */
int guest_memory_discard(struct guest_memory *memory, uint64_t offset, uint64_t size) {
    if (mmap(memory->mapping + offset, size, PROT_READ | PROT_WRITE, LAZY_ANONYMOUS | MAP_FIXED, -1,
             0) == MAP_FAILED)
        return -errno;
    forget_cuts_within(memory, offset, size);
    dirty_bitmap_note_zeroed(&memory->dirty, &memory->dirty.recent, offset / GUEST_PAGE,
                             size / GUEST_PAGE);
    return 0;
}
