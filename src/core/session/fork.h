/* Making copies of a running session: all of them, or none. */
#pragma once

#include "core/session/create.h"

#define FORK_COUNT_MAX 256

/* `children` is their descriptions, as {"items": […]}. With NULL, `result` says what went wrong. */
typedef void fork_callback(void *userdata, json_t *children, const struct creation_result *result);

/* Within an errand. Takes each plan's JSON, and the array. May call back at once. */
void session_fork(struct session *parent, struct session_plan *plans, size_t count,
                  struct key_claim *claim, fork_callback *callback, void *userdata);
