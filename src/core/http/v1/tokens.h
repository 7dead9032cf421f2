/* The routes about tokens. */
#pragma once

#include "core/http/routes.h"

extern const struct field token_fields[];

route_handler create_token, list_tokens, revoke_token;
