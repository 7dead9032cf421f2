/* The routes about the host itself. */
#pragma once

#include "api/routes.h"

route_handler get_health, get_readiness, get_host, set_drain;
