/* Taking a parked session from another host. */
#pragma once

#include <stdbool.h>

#include "lib/task.h"

/* `revision` is that of its ownership record, as whoever gives it up has seen it. If it `must_fit`,
 * this host must be able to resume it now. One that the host had paused is then resumed. */
WAITS int session_take(const char *id, int64_t revision, bool must_fit, struct failure *failure);
bool session_is_arriving(const char *id);
