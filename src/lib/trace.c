#include "lib/trace.h"

#include <stdlib.h>

#include "lib/allocate.h"
#include "lib/clock.h"
#include "lib/random.h"
#include "lib/task.h"
#include "lib/text.h"

#define FLAG_SAMPLED 1

/* Moves past that many lower-case hexadecimal digits, and a hyphen unless the text ends. */
static bool take_field(const char **text, char *field, size_t capacity) {
    size_t size = strspn(*text, "0123456789abcdef");
    if (size != capacity - 1 || ((*text)[size] && (*text)[size] != '-'))
        return false;
    *(char *)mempcpy(field, *text, size) = '\0';
    *text += size + ((*text)[size] == '-');
    return true;
}

/* A later version may have more fields. */
static bool join(struct trace *trace, const char *text) {
    char version[3], flags[3];
    if (!take_field(&text, version, sizeof version) ||
        !take_field(&text, trace->id, sizeof trace->id) ||
        !take_field(&text, trace->parent, sizeof trace->parent) ||
        !take_field(&text, flags, sizeof flags))
        return false;
    trace->is_sampled = strtoul(flags, NULL, 16) & FLAG_SAMPLED;
    return !equal(version, "ff") && !(equal(version, "00") && text[-1] == '-') &&
           !has_only(trace->id, "0") && !has_only(trace->parent, "0");
}

void span_id_new(char id[static SPAN_ID_CAPACITY]) {
    uint64_t number;
    random_bytes(&number, sizeof number);
    format_hex(id, &number, sizeof number);
}

struct trace *trace_new(const char *traceparent, double chance) {
    struct trace *trace = NEW(struct trace);
    *trace = (struct trace){1, .began_on_wall = wall_now(), .began = monotonic_now()};
    span_id_new(trace->span);
    if (traceparent && join(trace, traceparent))
        return trace;
    uint32_t numbers[4];
    random_bytes(numbers, sizeof numbers);
    format_hex(trace->id, numbers, sizeof numbers);
    *trace->parent = '\0';
    trace->is_sampled = numbers[0] < chance * (UINT32_MAX + 1.0);
    return trace;
}

void trace_unref(struct trace *trace) {
    if (trace && --trace->references == 0)
        free(trace);
}

char *trace_header(const struct trace *trace) {
    return format_string("00-%s-%s-%02x", trace->id, trace->span, trace->is_sampled);
}

void trace_bind(struct trace *trace) {
    if (trace)
        trace->references++;
    trace_unref(*task_trace());
    *task_trace() = trace;
}

void trace_stage(const char *name) {
    struct trace *trace = *task_trace();
    if (trace && trace->count < TRACE_STAGES_MAX)
        trace->stages[trace->count++] = (struct stage){name, monotonic_now()};
}
