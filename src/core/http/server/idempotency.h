/* The Idempotency-Key header. */
#pragma once

#include "core/db/idempotency.h"
#include "core/http/server/request.h"

/* With a claim, or with the first request's result, or with neither if there is no key. */
typedef void keyed_handler(struct request *request, struct key_claim *claim, json_t *result);

/* Waits for the earlier requests with its key, and calls `then`; or refuses. */
WAITS void key_take(struct request *request, keyed_handler *then);

/* Stands for the key, the route, the session and the body together. */
struct digest key_fingerprint(const struct request *request);
