/* Testing the host. */
#pragma once

#include "core/daemon/config.h"

/* `mayflyd --check`: prints every finding with its fix, and changes nothing. Returns whether the
 * daemon could start. */
bool check_host(const struct config *config);

/* At start-up: logs what is wrong for the chosen isolation, and fails if any of it is fatal. */
int require_host(const struct config *config, struct failure *failure);

/* While serving: a new array of what was found at start-up, and of the settings as they are now. */
json_t *recheck_host(const struct config *config);
