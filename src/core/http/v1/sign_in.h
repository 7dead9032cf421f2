/* The routes by which a browser signs in to the console. */
#pragma once

#include "core/http/server/route.h"

#define SIGN_IN_BODY_MAX (32 * KIB)

extern const struct field sign_in_fields[];

route_handler get_identity, list_providers, create_sign_in_link, sign_in;
