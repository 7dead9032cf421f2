/* The routes about tokens. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/route.h"

extern const struct field token_fields[];

route_handler create_token, list_tokens, revoke_token;
