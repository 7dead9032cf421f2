#include "core/http/v1/host.h"

#include <stdio.h>

#include "core/db/switches.h"
#include "core/fleet/membership.h"
#include "core/http/server/problem.h"
#include "core/sandbox/isolation.h"
#include "core/session/create.h"
#include "core/session/pool.h"
#include "lib/text.h"
#include "mayfly/agent_protocol.h"

void get_health(struct request *request) {
    reply_json(request, 200, json_pack("{s:s}", "status", "ok"));
}

void get_readiness(struct request *request) {
    struct failure failure;
    if (sessions_check_ready(&failure) < 0)
        refuse(request, CAPACITY_UNAVAILABLE, "%s", failure.text);
    else
        reply_json(request, 200, json_pack("{s:s}", "status", "ready"));
}

static json_t *describe_capacity(void) {
    struct resources capacity = admission_capacity();
    json_t *description = json_pack("{s:I}", "sandboxes", (json_int_t)sandboxes_count());
    for (size_t i = 0; i < RESOURCE_COUNT; i++) {
        char most[32];
        snprintf(most, sizeof most, "max_%s", resource_names[i]);
        json_object_set_new(description, resource_names[i],
                            json_integer((json_int_t)admission_committed()->of[i]));
        json_object_set_new(description, most, json_integer((json_int_t)capacity.of[i]));
    }
    return description;
}

void get_host(struct request *request) {
    reply_json(request, 200,
               json_pack("{s:s, s:s, s:s, s:s, s:{s:s, s:i}, s:b, s:b, s:o, s:o}", "host",
                         isolation_settings()->host, "time", format_exact_time(wall_now()).text,
                         "isolation", isolation->name, "isolation_reason", isolation_reason(),
                         "versions", "mayfly", MAYFLY_VERSION, "agent_protocol",
                         AGENT_PROTOCOL_VERSION, "draining", switch_is_on(SWITCH_DRAIN),
                         "egress_cut", switch_is_on(SWITCH_EGRESS_CUT), "capacity",
                         describe_capacity(), "pools", pools_describe()));
}

static void on_drain_set(void *request, json_t *rows, const struct failure *failure) {
    pools_review();
    membership_report();
    reply_done(request, rows, failure);
}

void set_drain(struct request *request) {
    switch_set(SWITCH_DRAIN, equal(request->method, "POST"), request->token->id, on_drain_set,
               request);
}
