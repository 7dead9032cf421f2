#include "core/http/v1/checks.h"

#include "core/http/server/problem.h"
#include "core/sandbox/jail_check.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/workers.h"

struct inspection {
    struct job job;
    struct request *request;
    int slot;
    struct findings findings;
};

static json_t *(*find_in_settings)(void);

void checks_configure(json_t *(*check_settings)(void)) {
    find_in_settings = check_settings;
}

void check_host_settings(struct request *request) {
    reply_json(request, 200, json_pack("{s:o}", "checks", find_in_settings()));
}

static void inspect(struct job *job) {
    struct inspection *inspection = CONTAINER_OF(job, struct inspection, job);
    jail_check(inspection->slot, &inspection->findings);
}

static void on_inspected(struct job *job) {
    AUTO_FREE struct inspection *inspection = CONTAINER_OF(job, struct inspection, job);
    reply_json(inspection->request, 200, json_pack("{s:o}", "checks", inspection->findings.items));
}

void check_session_jail(struct request *request) {
    struct inspection *inspection = NEW(struct inspection);
    *inspection = (struct inspection){.request = request,
                                      .slot = request->session->sandbox->slot,
                                      .findings.items = json_array()};
    submit_short_job(&inspection->job, inspect, on_inspected);
}
