/* Runs something in rounds, and reports what each cost. A failure ends the program. */
#pragma once

#include "lib/json.h"

/* Only `run` is measured. The other two are optional. */
struct trial {
    void (*prepare)(void);
    void (*run)(void);
    void (*finish)(void);
};

/* Two rounds to warm up; `rounds` that are timed; and five in which the whole host's events are
 * counted, which would slow a timed one. Returns an object with an array for each measure. */
json_t *meter_trial(const struct trial *trial, uint64_t rounds);

/* In these two, `prepare` only waits until the host is quiet, and each measure has one value.
 *
 * All that the host's CPUs spend on one `run` and `finish`, as the mean of that many in a row. */
json_t *meter_lives(const struct trial *trial, uint64_t count);
/* The time until that many threads have all come back from `run`. */
json_t *meter_burst(const struct trial *trial, uint64_t count);

/* Gives the kernel's workers time for what the round before has left to them. */
void let_host_settle(void);
uint64_t number_argument(const char *text);
/* As one line. Takes the reference. */
void print_result(json_t *result);
/* For what takes long: one round, with no warm-up and no counts. */
json_t *meter_once(const struct trial *trial);
