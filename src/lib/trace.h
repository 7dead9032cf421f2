/* The stages of one request, with its place in a trace (W3C Trace Context). */
#pragma once

#include <stdbool.h>

#include "lib/macros.h"

#define TRACE_ID_CAPACITY 33
#define SPAN_ID_CAPACITY 17
#define TRACE_STAGES_MAX 32

struct trace {
    unsigned references;
    char id[TRACE_ID_CAPACITY], span[SPAN_ID_CAPACITY];
    char parent[SPAN_ID_CAPACITY]; /* empty if it has none */
    bool is_sampled;
    uint64_t began_on_wall, began;
    size_t count;
    struct stage {
        const char *name; /* a literal; NULL for a time that belongs to no stage */
        uint64_t began;   /* and it lasts until the next, or the request's end */
    } stages[TRACE_STAGES_MAX];
};

/* It joins the trace in `traceparent`, and is sampled as that says. If that is NULL or malformed,
 * it begins a new one, which is sampled by that chance. */
struct trace *trace_new(const char *traceparent, double chance);
/* Safe on NULL. */
void trace_unref(struct trace *trace);
void span_id_new(char id[static SPAN_ID_CAPACITY]);
/* A string to free, for a request that this one makes. */
char *trace_header(const struct trace *trace);

/* The current task's stages go to this one, until it is bound to NULL. */
void trace_bind(struct trace *trace);
/* Does nothing in a task that has no trace. */
void trace_stage(const char *name);
