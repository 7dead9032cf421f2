/* Carries an exec from the agent to one client. The core keeps nothing of it between requests. */
#pragma once

#include "core/http/server/idempotency.h"
#include "core/sandbox/agent_call.h"

enum relay_form {
    RELAY_EVENTS,   /* in its dialect's format, as they happen */
    RELAY_REPORT,   /* one JSON object, at the end */
    RELAY_ACCEPTED, /* 202, as soon as it has started */
};

struct relay_plan {
    enum relay_form form;
    json_t *operation; /* an "exec" or an "attach"; the relay takes it */
    uint64_t output_limit;
    struct key_claim *claim; /* recorded once the exec has started */
    uint64_t seen;           /* the last event that another host has sent on this stream */
};

/* Returns the call, on which an "exec" must then be sent its input. */
struct agent_call *exec_relay(struct request *request, const struct relay_plan *plan);
