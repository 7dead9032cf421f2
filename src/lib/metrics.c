#include "lib/metrics.h"

#include <stdarg.h>

#include "lib/clock.h"
#include "lib/json.h"
#include "lib/text.h"

#define LABELS_MAX 512
#define COUNTER "counter"
#define GAUGE "gauge"
#define HISTOGRAM "histogram"

static const struct {
    const char *name, *type, *help;
} metrics[METRIC_COUNT] = {
    [METRIC_START_SECONDS] = {"start_seconds", HISTOGRAM, "From a create to its usable session"},
    [METRIC_START_FAILURES] = {"start_failures_total", COUNTER, "Creates whose sandbox failed"},
    [METRIC_EXEC_SECONDS] = {"exec_seconds", HISTOGRAM, "From an exec's request to its exit"},
    [METRIC_CLEANUP_SECONDS] = {"cleanup_seconds", HISTOGRAM, "From a kill until nothing is left"},
    [METRIC_SESSIONS_ENDED] = {"sessions_ended_total", COUNTER, "Sessions that have ended"},
    [METRIC_REPLIES] = {"replies_total", COUNTER, "Replies of the API"},
    [METRIC_DENIALS] = {"denials_total", COUNTER, "Refusals by a token, a policy or admission"},
    [METRIC_ABUSE_KILLS] = {"abuse_kills_total", COUNTER, "Sessions ended for abuse"},
    [METRIC_ABUSE_REPORTS] = {"abuse_reports_total", COUNTER, "Abuse that was only reported"},
    [METRIC_EGRESS_BYTES] = {"egress_bytes_total", COUNTER,
                             "Bytes through gateways and the broker"},
    [METRIC_EGRESS_REFUSALS] = {"egress_refusals_total", COUNTER, "Names and connections refused"},
    [METRIC_AUDIT_RECORDS] = {"audit_records_total", COUNTER, "Records added to the audit"},
    [METRIC_DATABASE_FAILURES] = {"database_failures_total", COUNTER, "Failed transactions"},
    [METRIC_PRESSURE_STEPS] = {"memory_pressure_steps_total", COUNTER,
                               "Sessions held, stored or ended for want of memory"},
    [METRIC_ETCD_SECONDS] = {"etcd_seconds", HISTOGRAM, "From a call to etcd to its end"},
    [METRIC_SESSIONS_MOVED] = {"sessions_moved_total", COUNTER,
                               "Sessions that have come from or gone to another host"},
    [METRIC_OUTBOUND_FAILURES] =
        {"outbound_failures_total", COUNTER,
         "Failed calls to a provider, the vault, a webhook or a collector"},
    [METRIC_FLEET_IN_TOUCH] = {"fleet_in_touch", GAUGE, "One while the host holds its lease"},
    [METRIC_FLEET_HOSTS] = {"fleet_hosts", GAUGE, "Hosts on the roll, as this one knows them"},
    [METRIC_FLEET_STAGING] = {"fleet_staging", GAUGE, "Images and volumes that are yet to arrive"},
    [METRIC_INFO] = {"info", GAUGE, "The release and its isolation"},
    [METRIC_STORE_BYTES] = {"store_bytes_total", COUNTER, "Bytes to and from the store"},
    [METRIC_STORED_BYTES] = {"stored_bytes", GAUGE, "What tenants have in the store"},
    [METRIC_PAUSED_SESSIONS] = {"paused_sessions", GAUGE, "Live sessions that are paused"},
    [METRIC_DRAINING] = {"draining", GAUGE, "One while the host is drained"},
    [METRIC_EGRESS_CUT] = {"egress_cut", GAUGE, "One while all egress is cut"},
    [METRIC_SESSIONS] = {"sessions", GAUGE, "Live sessions"},
    [METRIC_TENANT_SESSIONS] = {"tenant_sessions", GAUGE, "Sessions of each tenant that has any"},
    [METRIC_TENANTS_FLAGGED] = {"tenants_flagged", GAUGE, "Tenants that await a review"},
    [METRIC_SESSION_MEMORY] = {"session_memory_bytes", GAUGE, "Memory that live sessions use"},
    [METRIC_POOL_READY] = {"pool_ready", GAUGE, "Members that wait in a pool"},
    [METRIC_POOL_TARGET] = {"pool_target", GAUGE, "Members that a pool aims at"},
    [METRIC_CAPACITY] = {"capacity", GAUGE, "What admission may give out"},
    [METRIC_COMMITTED] = {"committed", GAUGE, "What admission has given out"},
    [METRIC_MEMORY_SPARE] = {"memory_spare_bytes", GAUGE, "Memory that is left for sandboxes"},
    [METRIC_DISK_SPARE] = {"disk_spare_bytes", GAUGE, "Free disk beyond the reserve"},
    [METRIC_CLEANUP_LAG] = {"cleanup_lag_seconds", GAUGE, "Age of the oldest unfinished clean-up"},
};

static const double bounds[] = {0.001, 0.002, 0.005, 0.015, 0.05, 0.1, 0.25, 0.5,
                                1,     2.5,   5,     15,    60,   300, 3600};

/* A series is an array of numbers. A histogram's has these, and then a count for each bound. */
enum {
    VALUE,
    COUNT,
    FIRST_BOUND,
};

/* Each is an object, from labels to a series. */
static json_t *all_series[METRIC_COUNT];

static json_t *find_series(enum metric metric, const char *format, va_list arguments)
    PRINTF_LIKE(2, 0);

static json_t *find_series(enum metric metric, const char *format, va_list arguments) {
    char labels[LABELS_MAX];
    vsnprintf(labels, sizeof labels, format, arguments);
    all_series[metric] = all_series[metric] ?: json_object();
    json_t *series = json_object_get(all_series[metric], labels);
    if (!series)
        json_object_set_new_nocheck(all_series[metric], labels, series = json_array());
    return series;
}

static double number_at(const json_t *series, size_t index) {
    return json_real_value(json_array_get(series, index));
}

static void add_at(json_t *series, size_t index, double amount) {
    while (json_array_size(series) <= index)
        json_array_append_new(series, json_real(0));
    json_real_set(json_array_get(series, index), number_at(series, index) + amount);
}

void metric_add(enum metric metric, double amount, const char *labels, ...) {
    va_list arguments;
    va_start(arguments, labels);
    add_at(find_series(metric, labels, arguments), VALUE, amount);
    va_end(arguments);
}

void metric_observe(enum metric metric, uint64_t duration, const char *labels, ...) {
    va_list arguments;
    va_start(arguments, labels);
    json_t *series = find_series(metric, labels, arguments);
    va_end(arguments);

    double seconds = (double)duration / SECOND;
    add_at(series, VALUE, seconds);
    add_at(series, COUNT, 1);
    for (size_t i = 0; i < ARRAY_SIZE(bounds); i++)
        add_at(series, FIRST_BOUND + i, seconds <= bounds[i]);
}

static void print_sample(struct buffer *text, const char *name, const char *suffix,
                         const char *labels, double value) {
    buffer_printf(text, *labels ? "mayfly_%s%s{%s} %.15g\n" : "mayfly_%s%s%s %.15g\n", name, suffix,
                  labels, value);
}

static void print_histogram(struct buffer *text, const char *name, const char *labels,
                            const json_t *series) {
    const char *comma = *labels ? "," : "";
    for (size_t i = 0; i < ARRAY_SIZE(bounds); i++)
        buffer_printf(text, "mayfly_%s_bucket{%s%sle=\"%g\"} %.0f\n", name, labels, comma,
                      bounds[i], number_at(series, FIRST_BOUND + i));
    buffer_printf(text, "mayfly_%s_bucket{%s%sle=\"+Inf\"} %.0f\n", name, labels, comma,
                  number_at(series, COUNT));
    print_sample(text, name, "_sum", labels, number_at(series, VALUE));
    print_sample(text, name, "_count", labels, number_at(series, COUNT));
}

void metrics_print(struct buffer *text) {
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        const char *name = metrics[i].name, *labels;
        buffer_printf(text, "# HELP mayfly_%s %s.\n# TYPE mayfly_%s %s\n", name, metrics[i].help,
                      name, metrics[i].type);
        json_t *series;
        json_object_foreach (all_series[i], labels, series) {
            if (equal(metrics[i].type, HISTOGRAM))
                print_histogram(text, name, labels, series);
            else
                print_sample(text, name, "", labels, number_at(series, VALUE));
        }
        if (i >= METRIC_INFO)
            json_object_clear(all_series[i]);
    }
}
