/* Writes a working set: mayfly/working_set_format.h. */
#pragma once

#include "lib/layer.h"

/* From a base's memory, and a whole layer of one of its clones. Returns the sealed file, read-only.
 * It blocks. */
int working_set_file_make(int base_memory, int layer, const struct layer_shape *shape,
                          struct failure *failure);
