#pragma once

#include "api/routes.h"

route_handler get_openapi;
