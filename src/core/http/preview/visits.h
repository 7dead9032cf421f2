/* The route by which the preview proxy gets a tunnel for a visitor. */
#pragma once

#include "core/http/server/route.h"

extern const struct route preview_routes[];
