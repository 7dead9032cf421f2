/* For any part of RAM that a guest can name, and any earlier cuts: guest_memory_map_file replaces
 * only whole pages of that part, stays within its bitmap, and never passes its limit of cuts. */
#include <stdlib.h>
#include <sys/mman.h>

#include "jailed/vmm/memory.h"
#include "proof.h"

#define PAGES 8
#define CUTS_MAX 16384

static uint8_t ram[PAGES * GUEST_PAGE];
static uint64_t wanted_offset, wanted_size;

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    __CPROVER_assert(address == ram + wanted_offset && size == wanted_size, "it is that part");
    __CPROVER_assert((wanted_offset | size) % GUEST_PAGE == 0, "it is whole pages");
    __CPROVER_assert(flags & MAP_PRIVATE, "no write reaches the file");
    return address;
}

int main(void) {
    uint64_t cuts = nondet_number();
    struct guest_memory memory = {ram, sizeof ram, .cuts = &cuts, .cut_count = nondet_number()};
    __CPROVER_assume(memory.cut_count <= CUTS_MAX);
    wanted_offset = nondet_number();
    wanted_size = nondet_number();
    __CPROVER_assume(wanted_size <= sizeof ram && wanted_offset <= sizeof ram - wanted_size);

    guest_memory_map_file(&memory, ram + wanted_offset, wanted_size, 0, nondet_number());
    __CPROVER_assert(memory.cut_count <= CUTS_MAX, "the cuts stay within their limit");
    return 0;
}
