#include "core/outbound/trace_export.h"

#include "core/outbound/outbound.h"
#include "core/sandbox/settings.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/rules.h"
#include "lib/text.h"
#include "lib/wait.h"

#define BATCH_DELAY SECOND
/* Of spans that wait while the collector is slow or down. Later ones are dropped. */
#define WAITING_BYTES_MAX (4 * MIB)
#define RETRY_PERIOD (5 * SECOND)
#define HEADERS_BYTES_MAX (64 * KIB)
#define PATH "/v1/traces"

/* From opentelemetry/proto/trace/v1/trace.proto. */
#define KIND_INTERNAL 1
#define KIND_SERVER 2
#define STATUS_ERROR 2

static const struct trace_settings *settings;
static json_t *headers;
static struct buffer waiting; /* spans in JSON, between commas */
static struct wait_queue hurried;
static bool is_sending, is_finishing, has_failed;

json_t *trace_headers_read(const struct trace_settings *given, struct failure *failure) {
    AUTO_JSON json_t *read = json_object();
    AUTO_BUFFER struct buffer text = {0};
    char host[HOST_CHARS_MAX + 1];
    int result =
        *given->headers_file ? read_file(given->headers_file, HEADERS_BYTES_MAX, &text) : 0;
    if (result < 0)
        fail_because(failure, result, "[traces] headers_file: cannot read %s", given->headers_file);
    else if (*given->endpoint && !url_destination(given->endpoint, host))
        result = fail(failure, -EINVAL, "[traces] endpoint: expected an http or https URL");
    char *rest = text.data ? text.data + strspn(text.data, "\xef\xbb\xbf") : NULL;
    for (char *value; result == 0 && (value = strsep(&rest, "\r\n"));) {
        const char *name = strsep(&value, ":");
        if ((*name || value) &&
            (!value || !is_http_token(name) ||
             json_object_set_new(read, name, json_string(value + strspn(value, " \t"))) < 0))
            result = fail(failure, -EINVAL, "[traces] headers_file: each line is NAME: VALUE");
    }
    return result < 0 ? NULL : json_incref(read);
}

void trace_export_adopt(const struct trace_settings *given, json_t *read) {
    settings = given;
    json_decref(headers);
    headers = read;
}

struct trace *trace_begin(const char *traceparent) {
    return traceparent || *settings->endpoint
               ? trace_new(traceparent, settings->sample_percent / 100)
               : NULL;
}

bool trace_is_exported(const struct trace *trace) {
    return trace && trace->is_sampled && *settings->endpoint;
}

/* Takes the object. */
static json_t *attributes_of(json_t *object) {
    json_t *list = json_array(), *value;
    const char *key;
    json_object_foreach (object, key, value)
        json_array_append_new(
            list, json_pack("{s:s, s:o}", "key", key, "value",
                            json_is_integer(value)
                                ? json_pack("{s:o}", "intValue",
                                            json_sprintf("%lld", json_integer_value(value)))
                                : json_pack("{s:O}", "stringValue", value)));
    json_decref(object);
    return list;
}

static json_t *take_batch(void) {
    AUTO_JSON json_t *resource =
        attributes_of(json_pack("{s:s, s:s, s:s}", "service.name", "mayfly", "service.version",
                                MAYFLY_VERSION, "host.name", isolation_settings()->host));
    AUTO_FREE char *text = json_to_string(resource);
    json_t *body = json_sprintf("{\"resourceSpans\":[{\"resource\":{\"attributes\":%s},"
                                "\"scopeSpans\":[{\"scope\":{\"name\":\"mayfly\"},"
                                "\"spans\":[%.*s]}]}]}",
                                text, (int)waiting.size, waiting.data);
    buffer_free(&waiting);
    return body;
}

/* The endpoint is the collector's base, as in OTEL_EXPORTER_OTLP_ENDPOINT, or the whole URL. */
WAITS static int post(json_t *body, struct failure *failure) {
    const char *endpoint = settings->endpoint;
    if (!*endpoint)
        return 0;
    int size = (int)strlen(endpoint) - (endpoint[strlen(endpoint) - 1] == '/');
    return outbound_run(
        json_pack("{s:s, s:o, s:O, s:O}", "op", "traces", "url",
                  json_sprintf("%.*s%s", size, endpoint, strstr(endpoint, PATH) ? "" : PATH),
                  "headers", headers, "body", body),
        -1, NULL, failure);
}

WAITS static int try_to_post(json_t *body) {
    struct failure failure;
    int result = post(body, &failure);
    if (result < 0)
        metric_add(METRIC_OUTBOUND_FAILURES, 1, "peer=\"%s\"", "collector");
    if (result < 0 && !has_failed)
        log_warning("the collector takes no traces: %s", failure.text);
    has_failed = result < 0;
    return result;
}

WAITS static void send_all(void *unused) {
    for (is_sending = true; waiting.size > 0;) {
        if (!is_finishing)
            wait_queue_wait_for(&hurried, BATCH_DELAY);
        AUTO_JSON json_t *body = take_batch();
        while (try_to_post(body) == -ENOLINK && !is_finishing)
            wait_queue_wait_for(&hurried, RETRY_PERIOD);
    }
    is_sending = false;
}

static json_t *nanoseconds_of(const struct trace *trace, uint64_t moment) {
    return json_sprintf("%lu000", trace->began_on_wall + (moment - trace->began));
}

/* Takes `span`. */
static void add_span(const struct trace *trace, json_t *span, uint64_t began, uint64_t ended) {
    json_object_update_new(span, json_pack("{s:s, s:o, s:o}", "traceId", trace->id,
                                           "startTimeUnixNano", nanoseconds_of(trace, began),
                                           "endTimeUnixNano", nanoseconds_of(trace, ended)));
    buffer_printf(&waiting, "%s", waiting.size ? "," : "");
    json_append(&waiting, span);
    json_decref(span);
}

void trace_export(const struct trace *trace, const char *name, bool is_error, json_t *attributes) {
    AUTO_JSON json_t *list = attributes_of(attributes);
    uint64_t now = monotonic_now();
    if (waiting.size >= WAITING_BYTES_MAX)
        return;
    add_span(trace,
             json_pack("{s:s, s:s*, s:s, s:i, s:O, s:{s:i}}", "spanId", trace->span, "parentSpanId",
                       *trace->parent ? trace->parent : NULL, "name", name, "kind", KIND_SERVER,
                       "attributes", list, "status", "code", is_error ? STATUS_ERROR : 0),
             trace->began, now);
    for (size_t i = 0; i < trace->count; i++) {
        char id[SPAN_ID_CAPACITY];
        if (!trace->stages[i].name)
            continue;
        span_id_new(id);
        add_span(trace,
                 json_pack("{s:s, s:s, s:s, s:i}", "spanId", id, "parentSpanId", trace->span,
                           "name", trace->stages[i].name, "kind", KIND_INTERNAL),
                 trace->stages[i].began, i + 1 < trace->count ? trace->stages[i + 1].began : now);
    }
    if (!is_sending)
        task_start(send_all, NULL);
}

bool trace_export_finish(void) {
    is_finishing = true;
    wait_queue_wake_all(&hurried);
    return !is_sending || has_failed;
}
