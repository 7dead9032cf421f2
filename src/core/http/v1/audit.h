#pragma once

#include "core/http/routes.h"

route_handler search_audit;
