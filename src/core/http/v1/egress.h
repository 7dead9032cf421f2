/* The routes by which an admin cuts or narrows every session's egress. */
#pragma once

#include "core/http/server/route.h"

route_handler set_egress_cut, list_blocked, set_blocked;
