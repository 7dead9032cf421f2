/* The routes about the host itself. */
#pragma once

#include "core/http/server/route.h"

route_handler get_health, get_readiness, get_host, set_drain;
