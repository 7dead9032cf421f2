/* The routes about tenants. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/route.h"

extern const struct field tenant_fields[];

route_handler list_tenants, put_tenant, get_tenant, delete_tenant, unflag_tenant, delete_key;
