/* Making copies of a running session: all of them, or none. */
#pragma once

#include "core/session/create.h"

#define FORK_COUNT_MAX 256

/* Within an operation on the parent. Each of `children` has its plan. Returns one that says what
 * went wrong, or NULL; and then gives their descriptions, as {"items": […]}. */
WAITS const struct creation *session_fork(struct operation *parent, struct creation *children,
                                          size_t count, struct key_claim *claim,
                                          json_t **ret_descriptions);
