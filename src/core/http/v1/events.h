/* The stream of sessions' lifecycles, from every host. */
#pragma once

#include "core/http/server/route.h"

route_handler follow_events;
