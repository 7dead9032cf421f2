/* The routes about a tenant's secrets. */
#pragma once

#include "core/http/server/route.h"

route_handler list_secrets, put_secret, delete_secret;
