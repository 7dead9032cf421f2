/* What a unit of each measure costs. */
#pragma once

#include <stdbool.h>

/* In the order of a report's columns. */
enum measure {
    MEASURE_SESSIONS,
    MEASURE_VCPU_SECONDS,
    MEASURE_GIB_SECONDS,
    MEASURE_CPU_SECONDS,
    MEASURE_EGRESS_BYTES,
    MEASURE_DOWNLOAD_BYTES,
    MEASURE_STORED_BYTES,
    MEASURE_STORED_GIB_DAYS,
    MEASURE_COUNT,
};

struct prices {
    char *currency;
    double session, vcpu_hour, gib_hour, cpu_hour, egress_gib, download_gib, stored_gib_month;
};

void prices_configure(const struct prices *prices);
const struct prices *prices_now(void);
bool prices_are_set(const struct prices *prices);
double cost_of(const struct prices *prices, const double amounts[static MEASURE_COUNT]);
