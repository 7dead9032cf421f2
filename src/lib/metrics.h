/* The core's metrics, in Prometheus's text format. `labels` is written as that format has it, such
 * as path="pool", from values that need no escaping. */
#pragma once

#include "lib/buffer.h"

enum metric {
    METRIC_START_SECONDS,
    METRIC_START_FAILURES,
    METRIC_EXEC_SECONDS,
    METRIC_CLEANUP_SECONDS,
    METRIC_SESSIONS_ENDED,
    METRIC_REPLIES,
    METRIC_DENIALS,
    METRIC_ABUSE_KILLS,
    METRIC_ABUSE_REPORTS,
    METRIC_EGRESS_BYTES,
    METRIC_EGRESS_REFUSALS,
    METRIC_AUDIT_RECORDS,
    METRIC_DATABASE_FAILURES,
    METRIC_PRESSURE_STEPS,
    METRIC_ETCD_SECONDS,
    METRIC_SESSIONS_MOVED,
    METRIC_OUTBOUND_FAILURES,

    /* Gauges and totals, which are set afresh before each printing. */
    METRIC_INFO,
    METRIC_STORE_BYTES,
    METRIC_STORED_BYTES,
    METRIC_PAUSED_SESSIONS,
    METRIC_DRAINING,
    METRIC_EGRESS_CUT,
    METRIC_SESSIONS,
    METRIC_TENANT_SESSIONS,
    METRIC_TENANTS_FLAGGED,
    METRIC_SESSION_MEMORY,
    METRIC_POOL_READY,
    METRIC_POOL_TARGET,
    METRIC_CAPACITY,
    METRIC_COMMITTED,
    METRIC_MEMORY_SPARE,
    METRIC_DISK_SPARE,
    METRIC_CLEANUP_LAG,
    METRIC_FLEET_IN_TOUCH,
    METRIC_FLEET_HOSTS,
    METRIC_FLEET_STAGING,
    METRIC_COUNT,
};

/* Adding zero makes a series exist, so that its first rise can be seen. */
void metric_add(enum metric metric, double amount, const char *labels, ...) PRINTF_LIKE(3, 4);
/* For a histogram, in microseconds. */
void metric_observe(enum metric metric, uint64_t duration, const char *labels, ...)
    PRINTF_LIKE(3, 4);
#define NO_LABELS "%s", ""

/* Prints all, and forgets the gauges. */
void metrics_print(struct buffer *text);
