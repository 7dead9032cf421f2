/* Writing and reading mayfly/checkpoint_format.h. Both block, and so are for a child. */
#pragma once

#include "base/failure.h"

/* Ready for `runsc restore`, once checkpoint_lay_out has run. */
#define CHECKPOINT_FOLDER "/tmp/checkpoint"

/* Stops the sandbox meanwhile. `spool` is an empty file system for runsc to write to. */
void checkpoint_send(int spool, int socket);
/* Puts the changes back in the root. The descriptors must stay open for runsc. */
int checkpoint_lay_out(const int *files, struct failure *failure);

/* Writes a list of base/changes.h. */
int list_root_changes(int output, struct failure *failure);
