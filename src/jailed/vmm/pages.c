#include "jailed/vmm/pages.h"

#include <sys/mman.h>

void *map_pages(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, LAZY_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}
