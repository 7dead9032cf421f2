#pragma once

#include "lib/failure.h"
#include "lib/json.h"

/* From a tar or a SquashFS file. Adds "bytes" to the answer. */
int import_volume(const json_t *order, int input, json_t *answer, struct failure *failure);

/* From the packed file of another host's artifact. An image's has a "digest" in the order. */
int import_copy(const json_t *order, int input, json_t *answer, struct failure *failure);
