/* The routes that E2B's SDKs call: docs/using/e2b.md. Each turns its request into one of our own,
 * and the result back. */
#pragma once

#include "core/http/server/route.h"

extern const struct route e2b_routes[];
