/* The audit's copy in journald, with each member as a field MAYFLY_NAME. journald can make a sender
 * wait, so a thread of its own sends. Where there is no journald, nothing is sent. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

int journal_start(struct failure *failure);
/* Takes the reference, which must be the only one. */
void journal_send(json_t *record);
bool journal_is_idle(void);
