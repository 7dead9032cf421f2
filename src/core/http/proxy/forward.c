#include "core/http/proxy/forward.h"

#include <strings.h>

#include "core/http/server/problem.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "lib/trace.h"

struct query_copy {
    const char *omitted;
    struct buffer *target;
};

/* What was escaped stays so. */
static void append_safely(struct buffer *target, const char *text) {
    for (const unsigned char *each = (const unsigned char *)text; *each; each++)
        buffer_printf(target, *each <= ' ' || *each > '~' || *each == '#' ? "%%%02X" : "%c", *each);
}

static void append_parameter(void *userdata, const char *name, const char *value) {
    const struct query_copy *copy = userdata;
    if (equal(name, copy->omitted) || !*name)
        return;
    append_safely(copy->target, name);
    buffer_printf(copy->target, "=");
    append_safely(copy->target, value);
    buffer_printf(copy->target, "&");
}

void passed_target(struct request *request, const char *omitted, struct buffer *target) {
    append_safely(target, request->path);
    buffer_printf(target, "?");
    request_visit_query(request, append_parameter, &(struct query_copy){omitted, target});
}

bool is_hop_by_hop(const char *name) {
    static const char *const names[] = {"connection", "content-length",    "expect",
                                        "host",       "keep-alive",        "te",
                                        "trailer",    "transfer-encoding", "upgrade"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return false;
}

unsigned hops_of(const struct request *request) {
    uint64_t hops = 0;
    parse_number(request_header(request, HOPS_HEADER) ?: "0", 10, &hops);
    return MIN(hops, UINT8_MAX);
}

/* Where a header comes twice, the other host gets the one that this host has read. */
json_t *passed_headers(const struct request *request) {
    AUTO_JSON json_t *all = request_headers_after(request, "");
    json_t *passed = json_pack("{s:o}", "mayfly-hops", json_sprintf("%u", hops_of(request) + 1)),
           *unused;
    const char *name;
    json_object_foreach (all, name, unused) {
        const char *value = request_header(request, name);
        if (value && has_only(name, LOWER_CASE_AND_DIGITS "-_") && !is_hop_by_hop(name) &&
            !after_prefix(name, "mayfly-") && !strpbrk(value, "\r\n"))
            json_object_set_new(passed, name, json_string_nocheck(value));
    }
    AUTO_FREE char *parent = request->trace ? trace_header(request->trace) : NULL;
    json_object_set_new(passed, "traceparent", json_string(parent));
    return passed;
}

void pass_prepare(struct http *http, const struct request *request, const struct member *host,
                  const char *target, uint64_t timeout) {
    AUTO_JSON json_t *headers = passed_headers(request);
    const char *name;
    json_t *value;
    http_prepare(http, json_get_string(host->record, "url"), target, timeout);
    json_object_foreach (headers, name, value)
        http_add_header(http, name, json_string_value(value));
}

void refuse_for_silence(struct request *request, const char *host, const struct failure *failure) {
    if (failure->error == -ECONNREFUSED)
        refuse(request, FLEET_UNAVAILABLE, "the host %s cannot be reached: %s", host,
               failure->text);
    else
        refuse(request, HOST_UNRESPONSIVE, "the host %s did not answer, and may have acted: %s",
               host, failure->text);
}
