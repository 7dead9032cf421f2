#include "core/http/server/tracing.h"

#include "core/http/server/route.h"
#include "core/outbound/trace_export.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

void tracing_begin(struct request *request) {
    if (!token_is_visitors(request->token))
        request->trace = trace_begin(request_header(request, "traceparent"));
}

/* The route's pattern, never the path, which can hold a caller's file names. */
void tracing_end(const struct request *request, unsigned status) {
    if (!trace_is_exported(request->trace))
        return;
    const struct route *route = request->route;
    AUTO_FREE char *name = format_string("%s %s", route->method, route->pattern);
    trace_export(request->trace, name, status >= 500,
                 json_pack("{s:s, s:s, s:o*, s:s, s:s*, s:s*}", "http.request.method",
                           route->method, "http.route", route->pattern, "http.response.status_code",
                           status ? json_integer(status) : NULL, "mayfly.request_id", request->id,
                           "mayfly.tenant", request->tenant ? request->tenant->name : NULL,
                           "mayfly.session", request->session ? request->session->id : NULL));
}
