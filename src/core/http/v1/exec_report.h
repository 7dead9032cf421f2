/* An exec as one JSON object. Output can reach a GiB, so past a small amount it waits in unnamed
 * files, which workers write, and the reply is sent from another. */
#pragma once

#include "core/http/server/exec_events.h"
#include "core/http/server/request.h"

struct exec_report;

/* `has_room` is called when the report can take more after report_add returned false. */
struct exec_report *report_new(struct request *request, const char *exec_id,
                               void (*has_room)(struct request *request));
/* Returns whether there is room for more. */
bool report_add(struct exec_report *report, const struct exec_event *event);

/* One of these two answers the request, once no worker has the report, and frees it. */
void report_send(struct exec_report *report);
/* Takes the reference. */
void report_abandon(struct exec_report *report, json_t *problem);
