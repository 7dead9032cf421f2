/* A template's steps, as a Dockerfile that does what E2B's builder does with them. */
#pragma once

#include "core/sandbox/image.h"

/* In the build's context, followed by a step's hash: the files that it copies. */
#define STEP_FILES "files/"

/* All but its FROM. `base` is NULL for one from a registry. Fails with -EINVAL. */
int e2b_write_dockerfile(const json_t *steps, const struct image *base, struct buffer *text,
                         struct failure *failure);
bool e2b_is_files_hash(const char *text);
