/* E2B's commands and terminals, which are our execs. */
#pragma once

#include "core/http/server/exec_events.h"
#include "core/http/server/fields.h"
#include "core/http/server/route.h"

extern const struct field e2b_start_fields[], e2b_process_fields[];

route_handler e2b_start, e2b_attach, e2b_list_processes, e2b_send_input, e2b_stream_input,
    e2b_close_input, e2b_send_signal, e2b_resize;

void e2b_append_process_opening(struct request *request, struct buffer *text);
void e2b_append_process_event(struct request *request, const struct exec_event *event,
                              struct buffer *text);
