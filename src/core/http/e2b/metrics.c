/* A sandbox's recent use, as the host has measured it. */
#include "core/http/e2b/sandboxes.h"
#include "core/http/server/query.h"
#include "core/http/v1/sessions.h"

static json_t *describe(const struct session *session, const struct usage_reading *reading) {
    json_int_t vcpus = MAX(json_get_integer(session->settings, "vcpus"), 1);
    return json_pack("{s:s, s:I, s:I, s:f, s:I, s:I, s:i, s:I, s:I}", "timestamp",
                     format_exact_time(reading->time).text, "timestampUnix",
                     (json_int_t)(reading->time / SECOND), "cpuCount", vcpus, "cpuUsedPct",
                     MIN(100.0, 100.0 * reading->cpus / (double)vcpus), "memUsed",
                     (json_int_t)reading->memory_bytes, "memTotal",
                     (json_int_t)json_get_integer(session->settings, "memory_bytes"), "memCache", 0,
                     "diskUsed", (json_int_t)reading->disk_bytes, "diskTotal",
                     (json_int_t)session_limit(session, "disk_bytes"));
}

/* The last is of now, so that a new sandbox has one too. */
static void on_measured(struct request *request, json_t *usage) {
    const struct session *session = request->session;
    uint64_t start = 0, end = UINT32_MAX;
    if (!query_number(request, "start", 0, INT64_MAX, &start) ||
        !query_number(request, "end", 0, INT64_MAX, &end))
        return;
    struct usage_reading now = usage_history_read(&session->history, &session->usage);
    json_t *list = json_array();
    const struct usage_reading *reading = NULL;
    for (size_t i = 0; reading != &now; i++) {
        reading = usage_history_at(&session->history, i) ?: &now;
        if (reading->time / SECOND + 1 >= start && reading->time / SECOND <= end)
            json_array_append_new(list, describe(session, reading));
    }
    reply_json(request, 200, list);
}

void e2b_get_metrics(struct request *request) {
    request_divert(request, on_measured);
    get_usage(request);
}
