/* The routes about volumes, and the volumes that a create asks for. */
#pragma once

#include "core/http/server/route.h"

route_handler list_volumes, get_volume, put_volume, delete_volume;

/* Sets "volumes" in the settings. Returns a problem, or NULL. */
json_t *plan_volumes(const struct tenant *tenant, const json_t *wanted, json_t *settings);
