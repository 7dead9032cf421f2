#include "core/usage/prices.h"

#include "lib/macros.h"

#define SECONDS_IN_HOUR 3600.0
#define DAYS_IN_MONTH 30.0

static const struct prices *current;

void prices_configure(const struct prices *prices) {
    current = prices;
}

const struct prices *prices_now(void) {
    return current;
}

double cost_of(const struct prices *prices, const double amounts[static MEASURE_COUNT]) {
    return amounts[MEASURE_SESSIONS] * prices->session +
           amounts[MEASURE_VCPU_SECONDS] * prices->vcpu_hour / SECONDS_IN_HOUR +
           amounts[MEASURE_GIB_SECONDS] * prices->gib_hour / SECONDS_IN_HOUR +
           amounts[MEASURE_CPU_SECONDS] * prices->cpu_hour / SECONDS_IN_HOUR +
           amounts[MEASURE_EGRESS_BYTES] * prices->egress_gib / GIB +
           amounts[MEASURE_DOWNLOAD_BYTES] * prices->download_gib / GIB +
           amounts[MEASURE_STORED_GIB_DAYS] * prices->stored_gib_month / DAYS_IN_MONTH;
}

bool prices_are_set(const struct prices *prices) {
    double ones[MEASURE_COUNT];
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        ones[i] = 1;
    return cost_of(prices, ones) > 0;
}
