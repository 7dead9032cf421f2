/* The routes about volumes. */
#pragma once

#include "core/http/server/route.h"

extern const struct field volume_fields[];

route_handler list_volumes, get_volume, create_volume, put_volume, delete_volume, release_volume;
