/* What `mayfly image build` sends for a folder with a Dockerfile. */
#pragma once

#include "cli/verb.h"

/* The "build" of an import. NULL on failure. */
json_t *build_from_options(const struct invocation *invocation, struct failure *failure);
