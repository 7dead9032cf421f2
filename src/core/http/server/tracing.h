/* A request's trace. Only one with a token has any, so strangers cannot flood the collector. */
#pragma once

#include "core/http/server/request.h"

void tracing_begin(struct request *request);
void tracing_end(const struct request *request, unsigned status);
