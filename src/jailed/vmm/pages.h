/* Memory from the kernel, since the VMM has no heap. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>

#define LAZY_ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

#include <stddef.h>

/* Zeroed pages that cost nothing until they are touched, or NULL. A running VMM has no heap. */
void *map_pages(size_t size);
