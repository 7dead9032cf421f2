#include "core/usage/report.h"

#include <math.h>
#include <time.h>

#include "core/fleet/membership.h"
#include "core/fleet/peers.h"
#include "core/storage/service.h"
#include "core/usage/export.h"
#include "core/usage/sums.h"
#include "core/usage/table.h"
#include "lib/clock.h"
#include "lib/fleet/settings.h"
#include "lib/text.h"

/* Spending that is older than the first is measured again, and after the second a create waits for
 * that. */
#define SPENDING_FRESH_FOR (5 * SECOND)
#define SPENDING_USABLE_FOR MINUTE

/* How long other hosts have to answer, and how old the copies of absent hosts may be. */
struct haste {
    uint64_t patience, copies_age;
};

static const struct haste for_report = {20 * SECOND, 5 * SECOND},
                          for_budget = {2 * SECOND, 10 * MINUTE};

struct summing {
    json_t *parts, *report;
    const char *by;
    struct prices prices;
    struct buffer *csv;
};

uint64_t first_day_of_month(uint64_t day, int later) {
    struct tm date;
    gmtime_r(&(time_t){(time_t)(day * (DAY / SECOND))}, &date);
    date.tm_mday = 1;
    date.tm_mon += later;
    return timegm(&date) / (DAY / SECOND);
}

int usage_part(const json_t *question, json_t **ret_part, struct failure *failure) {
    json_t *rows = NULL;
    int result = usage_read(question, &rows, failure);
    if (result < 0 && result != -E2BIG)
        return result;
    *ret_part = json_pack("{s:s, s:o*, s:s*}", "id", storage_user(), "rows", rows, "excess",
                          rows ? NULL : failure->text);
    return 0;
}

WAITS static int add_other_hosts(const json_t *question, const struct haste *haste, json_t *parts,
                                 json_t *unanswered, struct failure *failure) {
    if (!members_are_known())
        return fail(failure, -EAGAIN, "this host does not yet know the others");
    AUTO_JSON json_t *answers = peers_ask_within(NULL, PEER_METERED, question, haste->patience),
                     *present = json_pack("[s]", storage_user());
    const char *name;
    json_t *answer, *copies;
    json_object_foreach (answers, name, answer) {
        if (json_get_string(answer, "excess"))
            return fail(failure, -E2BIG, "%s", json_get_string(answer, "excess"));
        if (json_get_string(answer, "id") &&
            json_array_append(parts, json_object_get(answer, "rows")) == 0)
            json_array_append(present, json_object_get(answer, "id"));
    }
    LIST_FOR_EACH (struct member, member, members_all(), link)
        if (!json_lists(present, json_get_string(member->record, "id") ?: ""))
            json_array_append_new(unanswered, json_string(member->name));
    if (usage_import(present, haste->copies_age, failure) < 0 ||
        usage_read_copies(question, present, &copies, failure) < 0)
        return failure->error;
    return json_array_append_new(parts, copies);
}

static int sum(void *userdata, struct failure *unused) {
    struct summing *summing = userdata;
    summing->report = usage_sum(summing->parts, summing->by, &summing->prices);
    json_array_clear(summing->parts);
    if (summing->csv)
        usage_append_csv(summing->report, summing->by, summing->csv);
    return 0;
}

/* After a failure of other hosts' parts alone, the report has the rest. */
WAITS static int make_report(const json_t *question, const struct haste *haste, json_t **ret_report,
                             struct buffer *csv, struct failure *failure) {
    AUTO_JSON json_t *parts = json_array(), *unanswered = fleet_is_on() ? json_array() : NULL;
    json_t *own;
    if (usage_read(question, &own, failure) < 0)
        return failure->error;
    json_array_append_new(parts, own);
    int result = unanswered ? add_other_hosts(question, haste, parts, unanswered, failure) : 0;
    struct summing summing = {parts, NULL, json_get_string(question, "by"), *prices_now(), csv};
    task_offload(submit_long_job, sum, &summing, IGNORED);
    json_object_set(*ret_report = summing.report, "unanswered", unanswered);
    return result;
}

int usage_report(const json_t *question, json_t **ret_report, struct buffer *csv,
                 struct failure *failure) {
    AUTO_JSON json_t *report = NULL;
    if (make_report(question, &for_report, &report, csv, failure) < 0)
        return failure->error;
    *ret_report = json_incref(report);
    return 0;
}

static bool is_younger(const struct spending *spending, uint64_t age) {
    return spending->measured_at && monotonic_now() - spending->measured_at < age;
}

/* A store that is down stops no create, and frees no budget. */
WAITS static void measure_spending(void *userdata) {
    struct tenant *tenant = tenant_ref(userdata);
    struct spending *spending = &tenant->spending;
    semaphore_take(&spending->measuring, 1);
    if (!is_younger(spending, SPENDING_FRESH_FOR)) {
        uint64_t today = wall_now() / DAY, month = first_day_of_month(today, 0);
        AUTO_JSON json_t *report = NULL;
        AUTO_JSON json_t *question =
            json_pack("{s:s, s:I, s:I, s:[[s, I]]}", "by", "tenant", "from", (json_int_t)month,
                      "to", (json_int_t)first_day_of_month(today, 1), "tenants", tenant->name,
                      (json_int_t)tenant->number);
        int result = make_report(question, &for_budget, &report, NULL, IGNORED);
        double cost = json_get_number(json_object_get(report, "total"), "cost", 0);
        spending->cost = result < 0 && spending->month == month ? fmax(cost, spending->cost) : cost;
        spending->month = month;
        spending->measured_at = monotonic_now();
    }
    semaphore_give(&spending->measuring);
    tenant_unref(tenant);
}

int budget_check(struct tenant *tenant, struct failure *failure) {
    const struct spending *spending = &tenant->spending;
    if (!json_object_get(tenant->policy, "monthly_budget"))
        return 0;
    if (!is_younger(spending, SPENDING_USABLE_FOR))
        measure_spending(tenant);
    else if (!is_younger(spending, SPENDING_FRESH_FOR) && spending->measuring.taken == 0)
        task_start(measure_spending, tenant);
    double budget = json_get_number(tenant->policy, "monthly_budget", INFINITY);
    return spending->cost < budget
               ? 0
               : fail(failure, -EDQUOT,
                      "the tenant %s has spent %.2f of its monthly_budget of %.2f %s. An admin can "
                      "raise that",
                      tenant->name, spending->cost, budget, prices_now()->currency);
}
