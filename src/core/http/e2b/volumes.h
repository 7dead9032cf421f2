/* E2B's volumes are ours, and a volume's id is its name. */
#pragma once

#include "core/http/server/route.h"

extern const struct field e2b_volume_fields[];

route_handler e2b_create_volume, e2b_list_volumes, e2b_get_volume, e2b_delete_volume;

/* A create's "volumes". One that has a size was made to be written. NULL if it asks for none. */
json_t *e2b_plan_mounts(const struct tenant *tenant, const json_t *mounts);
/* As a dialect's find_token: for the token that opens one volume's files. */
const char *e2b_find_volume_token(const struct request *request, struct token **ret_token);
