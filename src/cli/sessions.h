/* The options of every verb that makes a session. */
#pragma once

#include "cli/verb.h"

extern const struct flag session_flags[];

/* The body of a create. NULL on failure. */
json_t *session_from_options(const struct invocation *invocation, struct failure *failure);
/* As `ls` does. */
int list_sessions(struct invocation *invocation, struct failure *failure);
