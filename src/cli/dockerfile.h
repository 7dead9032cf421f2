/* Building a Dockerfile with Buildah, in a session: docs/using/images.md. */
#pragma once

#include "cli/verb.h"

/* The verb's argument is the context's folder. Writes a Docker archive. `cache` is the id of an
 * earlier build's snapshot, or NULL; the import gains this build's, as "build_cache". */
int dockerfile_build(struct invocation *invocation, const char *cache, json_t *import,
                     FILE *archive, struct failure *failure);
