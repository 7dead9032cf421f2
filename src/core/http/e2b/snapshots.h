/* E2B's templates: each is one of our images, or a snapshot by its id or its name. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/route.h"

extern const struct field e2b_snapshot_fields[];

route_handler e2b_take_snapshot, e2b_list_snapshots, e2b_delete_snapshot, e2b_find_template;

/* `source` is the "image" or the "snapshot" of a create, or neither for the usual image. If there
 * is no such template, the request is refused instead. */
typedef void template_handler(struct request *request, json_t *source);
void e2b_resolve_template(struct request *request, const struct tenant *tenant, const char *name,
                          template_handler *then);

bool e2b_is_of_template(const struct session *session, const char *name);
