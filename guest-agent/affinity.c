#include "guest-agent/affinity.h"

#include <sched.h>

#include "guest-agent/platform.h"

static void allow(unsigned long cpus) {
    if (platform->has_own_kernel)
        sched_setaffinity(0, sizeof cpus, (const cpu_set_t *)&cpus);
}

void affinity_keep_to_first_cpu(void) {
    allow(1);
}

void affinity_allow_all_cpus(void) {
    allow(~0UL);
}
