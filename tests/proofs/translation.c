/* For any size of RAM up to RAM_BYTES_MAX, any hole, and any 64-bit address and size:
 * guest_memory_at gives nothing, or the right bytes of one region. If it is to WRITE, its marks
 * stay within their bitmap. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "jailed/vmm/memory.h"
#include "jailed/vmm/pages.h"
#include "proof.h"

#ifdef WRITE
#define ACCESS MEMORY_WRITE
#define RAM_BYTES_MAX MIB
#else
#define ACCESS MEMORY_READ
#define RAM_BYTES_MAX (128 * GIB)
#endif

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    return malloc(size);
}

int mprotect(void *address, size_t size, int protection) {
    return 0;
}

int prctl(int option, ...) {
    return 0;
}

void *map_pages(size_t size) {
    return malloc(size);
}

/* In place of jailed/vmm/dirty_bitmap.c, whose four bitmaps share one mapping, which would hide an
 * overrun. This one ends where its array does. */
int dirty_bitmap_init(struct dirty_bitmap *dirty, uint64_t count) {
    static uint64_t words[DIVIDE_UP(MIB / GUEST_PAGE, 64)];
    dirty->recent.written =
        words + ARRAY_SIZE(words) - MIN(DIVIDE_UP(count, 64), ARRAY_SIZE(words));
    return 0;
}

int main(void) {
    uint64_t ram = nondet_number(), hole_start = nondet_number(), hole_end = nondet_number();
    __CPROVER_assume(ram > 0 && ram <= RAM_BYTES_MAX && ram % GUEST_PAGE == 0);
    __CPROVER_assume(hole_start > 0 && hole_start < hole_end && hole_end <= 4 * GIB);
    struct guest_memory memory;
    __CPROVER_assume(guest_memory_init(&memory, ram, hole_start, hole_end) == 0);

    uint64_t address = nondet_number(), size = nondet_number();
    const uint8_t *found = guest_memory_at(&memory, address, size, ACCESS);
#ifndef WRITE
    unsigned __int128 end = (unsigned __int128)address + size;
    bool is_low = end <= MIN(ram, hole_start);
    bool is_high = ram > hole_start && address >= hole_end && end <= hole_end + ram - hole_start;
    __CPROVER_assert(!found == !(is_low || is_high),
                     "it is given exactly if it is all in one region");
    __CPROVER_assert(!found || found == memory.mapping +
                                            (is_low ? address : address - hole_end + hole_start),
                     "it is at the right place");
#endif
    return 0;
}
