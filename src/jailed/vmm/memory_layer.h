/* The lowest layer of guest memory, a base's: a sparse file with each page at its offset in the
 * mapping.
 *
 * A restored guest maps the layer privately, so clones share every page that they only read. Only
 * chunks that hold data are mapped. The rest stays anonymous, where a first write costs one page
 * instead of two; and chunks, unlike pages, keep the count of mappings small. */
#pragma once

#include "jailed/vmm/memory.h"
#include "lib/bitmap.h"
#include "mayfly/vmm_protocol.h"

#define LAYER_CHUNK (2 * MIB)

struct memory_layer {
    uint64_t chunks[BITMAP_WORDS(VMM_MEMORY_MIB_MAX * MIB / LAYER_CHUNK)];
};

/* Notes the chunks that have a page which was written, and is not all zeros. */
void memory_layer_mark(struct memory_layer *layer, const struct guest_memory *memory);
/* Leaves out the chunks that `above` has. */
int memory_layer_map(const struct memory_layer *layer, const struct memory_layer *above,
                     struct guest_memory *memory, int fd);
