/* The core's side of a lazy restore, in which mayfly-storage fills the guest's memory. While the
 * store is out of reach, the sandbox is starved. If a chunk is damaged, it dies, with the cause as
 * its death_error. */
#pragma once

#include <stdbool.h>

#include "core/sandbox/sandbox.h"
#include "core/storage/snapshots.h"

bool pager_is_wanted(void);
/* Once the sandbox has a pager's socket. */
int pager_start(struct sandbox *sandbox, struct stored *source, struct failure *failure);
/* Goes on where the last daemon stopped, if it had not finished. */
void pager_adopt(struct sandbox *sandbox, const char *tenant);
