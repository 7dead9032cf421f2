/* Writing and reading mayfly/checkpoint_format.h. Both block, and so are for a child. */
#pragma once

#include <stdbool.h>

#include "lib/failure.h"

/* Stops the sandbox meanwhile. `spool` is an empty file system for runsc to write to. */
void checkpoint_send(int spool, int socket);
/* Puts the changes in JAIL_CHECKPOINT back in the root. The rest is for runsc. */
int checkpoint_restore_changes(struct failure *failure);

/* Writes a list of lib/changes.h. */
int list_changes(bool with_volumes, int output, struct failure *failure);
