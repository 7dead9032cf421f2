/* E2B's templates: each is one of our images, or a snapshot by its id or its name. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/route.h"

extern const struct field e2b_snapshot_fields[];

route_handler e2b_take_snapshot, e2b_list_snapshots, e2b_delete_snapshot, e2b_find_template;

/* Returns the "image" or the "snapshot" of a create, or neither for the usual image. If there is no
 * such template, it refuses the request and returns NULL. */
WAITS json_t *e2b_resolve_template(struct request *request, const struct tenant *tenant,
                                   const char *name);

bool e2b_is_of_template(const struct session *session, const char *name);
/* For a template that must be an image. Returns a problem, or NULL. */
json_t *e2b_find_image(const struct tenant *tenant, const char *template,
                       const struct image **ret_image);
