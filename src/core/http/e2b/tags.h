/* The tags of E2B's templates. */
#pragma once

#include "core/http/server/route.h"
#include "core/sandbox/image.h"

#define TAGS_BYTES_MAX (4 * KIB)

extern const struct field e2b_tag_fields[];

route_handler e2b_post_tags, e2b_delete_tags, e2b_list_tags;

/* Puts them in lower case. Returns false, having refused, unless all are fit. */
bool e2b_check_tags(struct request *request, json_t *tags);
/* Takes them from the template's other versions. */
WAITS int e2b_assign_tags(const struct image *image, const json_t *tags, const char *actor,
                          struct failure *failure);
