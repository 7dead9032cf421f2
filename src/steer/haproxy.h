/* HAProxy's runtime API: one command for each connection. */
#pragma once

#include "base/buffer.h"
#include "base/failure.h"

/* Gives the reply, to free; or NULL. This blocks. */
char *haproxy_ask(const char *socket_path, struct failure *failure, const char *format, ...)
    PRINTF_LIKE(3, 4);
