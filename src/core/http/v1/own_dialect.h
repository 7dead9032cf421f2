/* How the routes under /v1 are spoken: bearer tokens, RFC 9457, and server-sent events. */
#pragma once

#include "core/http/server/dialect.h"

extern const struct dialect own_dialect;
