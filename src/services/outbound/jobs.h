/* Each job fills `answer`, or fails. A failure with -ENODATA is the other side's considered no; any
 * other says that it does not work. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

struct job_order {
    json_t *job, *answer;
    int connection; /* that the connector has made; or -1 */
};

typedef int job_runner(const struct job_order *order, struct failure *failure);

job_runner verify_token, discover_provider, redeem_code, read_vault, post_webhooks, post_traces;
