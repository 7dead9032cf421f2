/* E2B's secrets, which network rules name. Each is one of the tenant's: core/tenant/secret.h. */
#pragma once

#include "core/http/server/route.h"

extern const struct field e2b_secret_fields[];

route_handler e2b_create_secret, e2b_list_secrets, e2b_get_secret, e2b_update_secret,
    e2b_delete_secret;
