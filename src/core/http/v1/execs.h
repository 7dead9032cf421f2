/* The routes about execs. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/route.h"

/* Room for a large "stdin". More than this goes through the stdin route. */
#define EXEC_BODY_MAX (64 * MIB)
#define SOURCE_BYTES_MAX (4 * MIB)
#define ARGV_BYTES_MAX MIB
#define TERMINAL_CELLS_MAX 10000

extern const struct field exec_fields[], signal_fields[], terminal_fields[];

route_handler start_exec, list_execs, get_exec, get_exec_events, send_exec_input, signal_exec,
    resize_exec;

/* As start_exec, with other defaults for these two. Zero is no timeout. */
void start_exec_with(struct request *request, double usual_timeout_s, double usual_output_bytes);
/* Streams the events of the exec that the second parameter names, past that one. */
void follow_exec(struct request *request, uint64_t after);
/* For another host, whose client has been reading the exec in one of E2B's formats. */
void pick_up_exec(struct request *request);
