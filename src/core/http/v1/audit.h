#pragma once

#include "core/http/server/route.h"

route_handler search_audit;
