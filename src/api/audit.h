#pragma once

#include "api/routes.h"

route_handler search_audit;
