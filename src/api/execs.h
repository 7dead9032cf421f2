/* The routes about execs. */
#pragma once

#include "api/routes.h"

/* Room for a large "stdin". More than this goes through the stdin route. */
#define EXEC_BODY_MAX (64 * MIB)

extern const struct field exec_fields[], signal_fields[], terminal_fields[];

route_handler start_exec, list_execs, get_exec, get_exec_events, send_exec_input, signal_exec,
    resize_exec;
