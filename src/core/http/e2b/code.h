/* E2B's code interpreter, which is our cells and contexts. */
#pragma once

#include "core/http/server/dialect.h"
#include "core/http/server/fields.h"
#include "core/http/server/route.h"

extern const struct field e2b_cell_fields[], e2b_context_fields[];
extern const struct event_format e2b_cell_events;

route_handler e2b_run_code, e2b_open_context, e2b_list_contexts;

void e2b_append_cell_error(struct buffer *text, const char *name, const char *value);
