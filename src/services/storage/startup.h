/* From the core's settings to a store that is ready. */
#pragma once

#include <jansson.h>

#include "lib/failure.h"

/* Checks them, and reads the files that they name. It changes nothing but this process. */
int startup_read(const json_t *settings, struct failure *failure);
/* As root, in the state folder, where the settings name no master key. */
int startup_use_own_key(struct failure *failure);
/* As the daemon's user. It waits until the last daemon's service has gone. */
int startup_open_store(struct failure *failure);
