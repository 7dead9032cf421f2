/* What must differ between clones of one snapshot. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

/* Covers the files that name this machine with ones in memory, so that a repair writes nothing to
 * the disk, and can change the boot id. Logs what is wrong. */
int identity_prepare(void);

/* Reseeds the kernel's generator, sets the clock, and gives the machine new names, unless it is
 * resumed. gVisor has the host's clock and randomness. */
int identity_repair(const json_t *request, struct failure *failure);
int identity_set_clock(const json_t *request, struct failure *failure);

/* Whether the file, by its path from the root, is one that names the machine. */
bool identity_owns(const char *path);
