/* What must differ between clones of one snapshot. */
#pragma once

#include "base/failure.h"
#include "base/json.h"

/* With a kernel of its own, it covers the files that name this machine with ones in memory, so that
 * a repair writes nothing to the disk, and can change the boot id. gVisor starts afresh, with the
 * host's clock and randomness, so there a repair only writes the names. Logs what is wrong. */
int identity_prepare(bool has_own_kernel);

/* Reseeds the kernel's generator, sets the clock, and gives the machine new names, unless it is
 * resumed. */
int identity_repair(const json_t *request, struct failure *failure);
int identity_set_clock(const json_t *request, struct failure *failure);

/* Whether the file, by its path from the root, is one that names the machine. */
bool identity_owns(const char *path);
