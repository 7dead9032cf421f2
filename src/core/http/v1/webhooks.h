/* The routes about a tenant's webhooks. */
#pragma once

#include "core/http/server/route.h"

extern const struct field webhook_fields[];

route_handler list_webhooks, put_webhook, delete_webhook;
