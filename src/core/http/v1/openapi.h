#pragma once

#include "core/http/routes.h"

route_handler get_openapi;
