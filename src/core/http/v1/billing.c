#include "core/http/v1/billing.h"

#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/session/metering.h"
#include "core/usage/prices.h"
#include "core/usage/report.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define LABEL_PREFIX "label:"
#define DATE_CHARS 10

json_t *require_budget(struct tenant *tenant) {
    struct failure failure;
    return budget_check(tenant, &failure) < 0 ? problem_new(BUDGET_EXCEEDED, "%s", failure.text)
                                              : NULL;
}

json_t *check_budget_setting(const json_t *policy) {
    return json_object_get(policy, "monthly_budget") && !prices_are_set(prices_now())
               ? problem_new(INVALID_REQUEST, "\"monthly_budget\" needs [prices] in the config, or "
                                              "nothing would count against it")
               : NULL;
}

/* Leaves `day` alone if the parameter is absent or empty. */
static bool read_day(struct request *request, const char *name, uint64_t *day) {
    const char *text = query_string(request, name);
    uint64_t time = *day * DAY;
    if (text && *text && (!parse_time(text, &time) || time % DAY != 0))
        refuse(request, INVALID_REQUEST,
               "\"%s\" must be a date such as 2030-01-31, since usage is kept by days in UTC",
               name);
    *day = time / DAY;
    return !request_is_answered(request);
}

static bool read_period(struct request *request, json_t *question) {
    uint64_t today = wall_now() / DAY, to = today + 1;
    if (!read_day(request, "to", &to))
        return false;
    uint64_t from = first_day_of_month(MAX(to, 1) - 1, 0);
    if (!read_day(request, "from", &from))
        return false;
    if (from >= to)
        refuse(request, INVALID_REQUEST,
               "\"to\" must come after \"from\"; it is the first day that is left out");
    json_object_update_new(question,
                           json_pack("{s:I, s:I}", "from", (json_int_t)from, "to", (json_int_t)to));
    return from < to;
}

static bool read_grouping(struct request *request, json_t *question) {
    AUTO_FREE char *by =
        copy_string(*(query_string(request, "by") ?: "") ? query_string(request, "by") : "tenant");
    bool is_label = strncasecmp(by, LABEL_PREFIX, strlen(LABEL_PREFIX)) == 0;
    if (is_label)
        memcpy(by, LABEL_PREFIX, strlen(LABEL_PREFIX));
    else
        lower_case(by);
    if (is_label ? strlen(by) > strlen(LABEL_PREFIX) + METERED_LABEL_MAX || equal(by, LABEL_PREFIX)
                 : !equal(by, "tenant") && !equal(by, "day") && !equal(by, "image"))
        refuse(request, INVALID_REQUEST,
               "\"by\" must be tenant, day, image, or label:NAME with a name of up to %d bytes",
               METERED_LABEL_MAX);
    json_object_set_new(question, "by", json_string(by));
    return !request_is_answered(request);
}

/* An admin can also ask for a tenant that has been deleted. A tenant sees nothing of an earlier one
 * with its name. */
static bool read_tenants(struct request *request, json_t *question) {
    const char *named = query_string(request, "tenant");
    AUTO_JSON json_t *names = NULL;
    if (request->token->role == ROLE_ADMIN) {
        AUTO_FREE char *name = named ? lower_case(copy_string(named)) : NULL;
        json_object_set_new(question, "tenants", json_pack("[[s, n]]", name));
        return true;
    }
    if (!choose_listed_tenants(request, &names))
        return false;
    json_t *tenants = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const struct tenant *tenant = tenant_find(json_string_value(json_array_get(names, i)));
        json_array_append_new(tenants,
                              json_pack("[s, I]", tenant->name, (json_int_t)tenant->number));
    }
    json_object_set_new(question, "tenants", tenants);
    return true;
}

static bool read_format(struct request *request, bool *ret_wants_csv) {
    const char *format = query_string(request, "format")
                             ?: request_accepts(request, "text/csv") ? "csv"
                                                                     : "json";
    *ret_wants_csv = strcasecmp(format, "csv") == 0;
    if (!*ret_wants_csv && strcasecmp(format, "json") != 0)
        refuse(request, INVALID_REQUEST, "\"format\" must be json or csv");
    return !request_is_answered(request);
}

static json_t *date_of(const json_t *question, const char *name) {
    return json_stringn(format_time(json_get_integer(question, name) * DAY).text, DATE_CHARS);
}

static void name_unanswered(struct request *request, const json_t *hosts) {
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < json_array_size(hosts); i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", json_string_value(json_array_get(hosts, i)));
    if (names.size > 0)
        reply_header(request, "Mayfly-Unanswered", names.data);
}

void report_usage(struct request *request) {
    AUTO_JSON json_t *question = json_object(), *report = NULL;
    AUTO_BUFFER struct buffer csv = {0};
    struct failure failure;
    bool wants_csv;
    if (!read_tenants(request, question) || !read_period(request, question) ||
        !read_grouping(request, question) || !read_format(request, &wants_csv))
        return;
    if (usage_report(question, &report, wants_csv ? &csv : NULL, &failure) < 0) {
        reply_problem(request, failure.error == -E2BIG ? problem_new(TOO_LARGE, "%s", failure.text)
                                                       : problem_from_store(&failure));
        return;
    }
    json_t *whole =
        json_pack("{s:o, s:o, s:O, s:s*}", "from", date_of(question, "from"), "to",
                  date_of(question, "to"), "by", json_object_get(question, "by"), "currency",
                  prices_are_set(prices_now()) ? prices_now()->currency : NULL);
    json_object_update(whole, report);
    if (wants_csv) {
        json_decref(whole);
        reply_buffer(request, 200, "text/csv; charset=utf-8", &csv);
    } else {
        reply_json(request, 200, whole);
    }
    name_unanswered(request, json_object_get(report, "unanswered"));
}
