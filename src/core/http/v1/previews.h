/* Making and removing a session's previews. */
#pragma once

#include "core/http/server/route.h"

extern const struct field preview_fields[];

route_handler create_preview, delete_preview;
