#pragma once

#include <stdint.h>

/* A path to free: the folder that `runsc` really lies in. With a release, the folder of that name
 * beside it, where an earlier one is kept for the checkpoints that it wrote. */
char *runsc_folder(const char *runsc, uint64_t release);
