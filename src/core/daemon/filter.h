/* The core's seccomp filter. */
#pragma once

#include <stdbool.h>

#include "lib/failure.h"

/* For every thread, and for the programs that it starts: mke2fs, if it `formats_disks`. */
int filter_install(bool formats_disks, struct failure *failure);
