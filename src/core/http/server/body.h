/* Reading a JSON body. */
#pragma once

#include "core/http/server/request.h"

#define BODY_MAX_DEFAULT (4 * MIB)
#define BODY_VALUES_MAX 100000
#define BODY_DEPTH_MAX 32

/* Whether that JSON is within those two limits. It is cheaper than parsing. */
int body_check_structure(const char *text, size_t size, struct failure *failure);

/* Collects, parses and checks the body, sets request->body, and calls `then`; or refuses. */
void body_read_json(struct request *request, void (*then)(struct request *request));

/* An object; an empty text is an empty one. NULL with -EINVAL or -E2BIG. */
json_t *body_parse(const char *text, size_t size, struct failure *failure);
