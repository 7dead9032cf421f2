#pragma once

#include "core/http/server/route.h"

route_handler get_metrics;
