/* Blocking work that is shared among a few threads, the caller's among them. */
#pragma once

#include <stddef.h>

#include "lib/failure.h"

typedef int parallel_step(void *userdata, size_t index, struct failure *failure);

/* Runs each index below `count`, until one fails. It uses fewer threads when the process has many.
 */
int parallel_run(size_t count, unsigned threads, parallel_step *step, void *userdata,
                 struct failure *failure);
