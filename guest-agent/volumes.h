/* A session's read-only volumes, in a microVM. gVisor has them mounted from its start. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

/* Each has a "path" and its "bytes", in the order in which the VMM was given them. */
int volumes_mount(const json_t *volumes, struct failure *failure);
