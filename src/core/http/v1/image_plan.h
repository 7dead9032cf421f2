/* From the body of an import to its order. */
#pragma once

#include "core/image/image_import.h"
#include "core/tenant/tenant.h"

/* `owner` is NULL for an image that is no tenant's. One that `is_own` is the tenant's own doing. A
 * "dry_run" is only checked. `ret_reference` is set in any case. Returns a problem, or NULL. */
WAITS json_t *plan_image(const json_t *body, struct tenant *owner, bool is_own,
                         char **ret_reference, struct image_order *order);
/* Whether it can stand after a FROM. Returns a problem, or NULL. */
json_t *check_registry_reference(const char *reference);
