#pragma once

#include "lib/failure.h"
#include "lib/json.h"

/* Adds "digest", "bytes", "user", "cwd", "env" and "findings" to the answer. */
int import_image(const json_t *order, int input, json_t *answer, struct failure *failure);
