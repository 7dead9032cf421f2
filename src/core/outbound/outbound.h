/* The core's side of mayfly-outbound. */
#pragma once

#include "lib/json.h"
#include "lib/task.h"

void outbound_start(void);
/* More roots of trust, as a string of PEM; or NULL. */
void outbound_trust(json_t *roots);

/* Takes `job`, and `connection`, which may be -1. Fails with -ENODATA if the other side has said
 * no, and with -ENOLINK if it does not work. `ret_answer` may be NULL, and is set after those too.
 * The task's cancellation does not fail it. */
WAITS int outbound_run(json_t *job, int connection, json_t **ret_answer, struct failure *failure);
