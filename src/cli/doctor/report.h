/* The doctor's results: printed as they come, or as one object at the end. */
#pragma once

#include "lib/json.h"
#include "lib/macros.h"

struct report {
    bool wants_json;
    json_t *checks;
    unsigned failures, warnings;
};

/* `result` is ok, warning, failed or skipped. `time` is zero for what was not timed. */
void report_add(struct report *report, const char *result, const char *name, uint64_t time,
                const char *format, ...) PRINTF_LIKE(5, 6);
/* Returns the exit status. */
int report_finish(const struct report *report, const json_t *host);
