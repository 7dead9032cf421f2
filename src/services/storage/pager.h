/* Filling a guest's memory from the store: each span as it is first touched, and the rest once the
 * guest is quiet. A span is authenticated before the guest sees any of it. While the store is out
 * of reach, the guest waits. If a span is damaged, the sandbox dies, with the cause as its
 * death_error. */
#pragma once

#include "core/sandbox/sandbox.h"

bool pager_is_possible(void);

/* `stored` is a struct stored. */
void pager_start(void *stored, struct sandbox *sandbox);
/* Goes on where the last daemon stopped, if it had not finished. */
void pager_adopt(const char *tenant, struct sandbox *sandbox);
