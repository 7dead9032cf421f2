/* The route that tunnels to a port on a guest's loopback. */
#pragma once

#include "core/http/server/route.h"

route_handler open_port;
