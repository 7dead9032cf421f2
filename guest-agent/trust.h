/* Making the guest's programs trust the session's certificate authority, beside their own roots. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

/* Adds to `env` what tells them so. Fails with -ENODATA if the image has no roots, and `roots` is
 * NULL. */
int trust_add(const char *certificates, const char *roots, json_t *env, struct failure *failure);
