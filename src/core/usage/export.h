/* In a fleet, a host's usage outlasts the host. It keeps a sealed copy of its table in the store,
 * as pages of rows, and any other host reads those once it no longer answers.
 * docs/internals/fleet-format.md has the format. */
#pragma once

#include "lib/json.h"
#include "lib/task.h"

void usage_export_start(void);
/* For a daemon that stops: returns whether all is exported, or cannot be. */
bool usage_export_finish(void);

/* Copies into the database what the store has of any host whose id `present` does not list, unless
 * that was done within `age`. */
WAITS int usage_import(const json_t *present, uint64_t age, struct failure *failure);
