/* Taking over the sessions that are on record. */
#pragma once

#include <jansson.h>

#include "lib/failure.h"

/* At start-up: adopts those whose sandboxes still run or that are in the store, ends the others,
 * and destroys every sandbox that is no session's. This blocks. */
int sessions_recover(struct failure *failure);
/* One, from its whole row. */
void session_recover(const json_t *row);
