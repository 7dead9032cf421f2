#include "api/host.h"

#include "api/problem.h"
#include "api/query.h"
#include "mayfly/agent_protocol.h"
#include "session/create.h"
#include "session/pool.h"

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

void get_host(struct request *request) {
    reply_json(request, 200,
               json_pack("{s:s, s:s, s:s, s:{s:s, s:i}, s:{s:I, s:I, s:I}, s:o}", "host",
                         sessions_host(), "isolation", isolation_name(), "isolation_reason",
                         isolation_reason(), "versions", "mayfly", MAYFLY_VERSION, "agent_protocol",
                         AGENT_PROTOCOL_VERSION, "capacity", "sessions",
                         (json_int_t)sessions_live_count(), "max_sessions",
                         (json_int_t)session_settings()->max_sessions, "sandboxes",
                         (json_int_t)sandboxes_count(), "pools", pools_describe()));
}

static json_t *describe_image(const json_t *row) {
    const struct image *image = image_at(json_get_integer(row, "number") - 1);
    return json_pack("{s:s, s:s, s:s, s:I, s:s}", "name", image->name, "version", image->version,
                     "digest", image->digest, "bytes", (json_int_t)image->bytes, "state", "ready");
}

void list_images(struct request *request) {
    struct page page;
    if (!query_page(request, &page))
        return;
    AUTO_JSON json_t *rows = json_array();
    for (uint64_t i = page.after; i < page.after + page.fetch && image_at(i); i++)
        json_array_append_new(rows, json_pack("{s:I}", "number", (json_int_t)i + 1));
    reply_page(request, rows, describe_image);
}
