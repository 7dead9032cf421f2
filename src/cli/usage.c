/* usage: what tenants have used, to bill. */
#include "cli/commands.h"
#include "cli/table.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"

static void print_bytes(void *unused, const char *data, size_t size) {
    fwrite(data, 1, size, stdout);
}

static json_t *row_of(const json_t *item, json_t *key, const char *by) {
    static const char *const sizes[] = {"egress", "download", "stored"};
    json_t *row = json_pack("{s:O?}", by, key), *value;
    const char *name;
    json_object_foreach ((json_t *)item, name, value)
        if (json_is_real(value))
            json_object_set_new(row, name, json_sprintf("%.2f", json_real_value(value)));
    json_copy_members(row, item, "sessions");
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        AUTO_FREE char *member = format_string("%s_bytes", sizes[i]);
        json_object_set_new(row, sizes[i],
                            json_string(format_size(json_get_integer(item, member)).text));
    }
    return row;
}

static void print_report(const json_t *report) {
    const json_t *items = json_object_get(report, "items");
    const char *currency = json_get_string(report, "currency"),
               *by = strchr(json_get_string(report, "by") ?: ":", ':')
                         ? "label"
                         : json_get_string(report, "by");
    AUTO_JSON json_t *rows = json_array(), *total = json_string("total");
    for (size_t i = 0; i < json_array_size(items); i++)
        json_array_append_new(rows, row_of(json_array_get(items, i),
                                           json_object_get(json_array_get(items, i), "key"), by));
    json_array_append_new(rows, row_of(json_object_get(report, "total"), total, by));
    AUTO_FREE char *columns =
        format_string("%s sessions vcpu_seconds gib_seconds cpu_seconds egress download stored%s",
                      by, currency ? " cost" : "");
    printf("From %s until %s, in UTC%s%s\n", json_get_string(report, "from") ?: "",
           json_get_string(report, "to") ?: "", currency ? "; cost in " : "", currency ?: "");
    print_table(rows, columns);
}

static int show_usage(struct invocation *invocation, struct failure *failure) {
    AUTO_BUFFER struct buffer path = {0};
    AUTO_JSON json_t *report = NULL;
    bool wants_csv = option_of(invocation, "csv");
    buffer_printf(&path, "/v1/usage%s", wants_csv ? "?format=csv" : "");
    options_to_query(invocation, "from to by tenant", &path);
    if (client_call(&invocation->client,
                    &(struct api_call){"GET", path.data, .receive = wants_csv ? print_bytes : NULL},
                    &report, failure) < 0)
        return failure->error;
    if (!wants_csv && invocation->wants_json)
        print_json(report, true);
    else if (!wants_csv)
        print_report(report);
    const char *silent = client_header(&invocation->client, "Mayfly-Unanswered");
    if (silent)
        log_warning("these hosts count as of their last export: %s", silent);
    return 0;
}

static const struct flag flags[] = {
    {"from", "DATE", "The first day, in UTC; by default, that of the month."},
    {"to", "DATE", "The first day that is left out; by default, tomorrow."},
    {"by", "WHAT", "tenant, the default; day, image or label:NAME."},
    {"tenant", "TENANT", "Of that tenant."},
    {"csv", NULL, "Print CSV."},
    {0},
};

const struct verb usage_verbs[] = {
    {"usage",
     NULL,
     "",
     "Print what has been used, and what it costs.",
     "mayfly usage\nmayfly usage --from 2030-01-01 --to 2030-02-01 --by label:team --csv",
     0,
     0,
     show_usage,
     {flags}},
    {0},
};
