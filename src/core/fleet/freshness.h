/* Whether this host's copy of the catalog can be trusted. One that has missed a change would honour
 * a revoked token, or put it back into an empty etcd. A catalog is known by its mark, as sealed. */
#pragma once

#include <stdbool.h>

#include "lib/failure.h"
#include "lib/json.h"

/* At start-up. This blocks. `noted` is called after each attempt to leave a note in the store. */
int freshness_load(void (*noted)(void), struct failure *failure);
/* Again and again. `mark` is NULL while the host has none. `is_current` if etcd has the same. */
void freshness_review(const char *mark, bool is_current);

/* Fails with -EHOSTUNREACH once it has been unable to confirm its copy for the grace. */
int freshness_check(struct failure *failure);
/* Whether the store has a note of the catalog as it was at that monotonic time, or is failing. */
bool freshness_has_noted(uint64_t moment);
/* Whether the store knows of no later catalog. It finds out in the background, so ask again. */
bool freshness_allows_bootstrap(void);
/* For another host, which compares its own. */
json_t *freshness_answer(void);
