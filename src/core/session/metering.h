/* Adding what sessions use to the table of usage, by day, tenant, image and label.
 *
 * A session's row says how much of it the table has. Both change in one transaction, and the
 * difference is taken in SQL. So nothing is counted twice or left out, whatever fails. */
#pragma once

#include "core/session/session.h"

/* Of a label's name. A longer one is not metered, and a longer value is cut to this. */
#define METERED_LABEL_MAX 256
/* Of one session, since each has a row. */
#define METERED_LABELS_MAX 32

struct metered_totals {
    json_int_t cpu_ms, egress_bytes, download_bytes;
};

struct metered_totals metering_totals(const struct session *session);

/* Adds all up to now. It must come before a change to the row's state or to the labels. */
void metering_add(struct session *session, struct transaction *transaction);
