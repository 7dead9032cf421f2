/* Sending requests' traces to a collector, as OTLP over HTTP, in JSON. */
#pragma once

#include "lib/json.h"
#include "lib/task.h"
#include "lib/trace.h"

struct trace_settings {
    char *endpoint, *headers_file;
    double sample_percent;
};

/* Checks the settings, and gives the headers as an object. This blocks. NULL on failure. */
json_t *trace_headers_read(const struct trace_settings *settings, struct failure *failure);
/* Takes `headers`. */
void trace_export_adopt(const struct trace_settings *settings, json_t *headers);

/* NULL if there is neither a collector nor a `traceparent`. */
struct trace *trace_begin(const char *traceparent);
bool trace_is_exported(const struct trace *trace);
/* Ends it now. Takes `attributes`, an object of strings and integers. */
void trace_export(const struct trace *trace, const char *name, bool is_error, json_t *attributes);
/* Sends what waits, and returns whether all has been tried. */
bool trace_export_finish(void);
