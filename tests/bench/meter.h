/* Runs something in rounds, and reports what each cost. A failure ends the program. */
#pragma once

#include "lib/json.h"

/* Only `run` is measured. The other two are optional. */
struct trial {
    void (*prepare)(void);
    void (*run)(void);
    void (*finish)(void);
};

/* Two rounds to warm up; `rounds` that are timed; and three in which the whole host's events are
 * counted, which would slow a timed one. Returns an object with an array for each measure. */
json_t *meter_trial(const struct trial *trial, uint64_t rounds);

uint64_t number_argument(const char *text);
/* As one line. Takes the reference. */
void print_result(json_t *result);
