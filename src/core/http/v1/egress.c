#include "core/http/v1/egress.h"

#include "core/db/switches.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/session/network/blocklist.h"
#include "core/session/network/network.h"
#include "lib/text.h"

static void on_changed(void *request, json_t *rows, const struct failure *failure) {
    networks_review(NULL);
    reply_done(request, rows, failure);
}

void set_egress_cut(struct request *request) {
    switch_set(SWITCH_EGRESS_CUT, equal(request->method, "POST"), request->token->id, on_changed,
               request);
}

static json_t *describe_row(const json_t *row) {
    return json_pack("{s:O}", "entry", json_object_get(row, "entry"));
}

void list_blocked(struct request *request) {
    struct page page;
    if (!query_page(request, &page))
        return;
    AUTO_JSON json_t *rows = json_array();
    const char *entry;
    json_t *number;
    json_object_foreach (blocklist_entries(), entry, number)
        if ((uint64_t)json_integer_value(number) > page.after && json_array_size(rows) < page.fetch)
            json_array_append_new(rows, json_pack("{s:O, s:s}", "number", number, "entry", entry));
    reply_page(request, rows, describe_row);
}

void set_blocked(struct request *request) {
    AUTO_JSON json_t *parsed = blocklist_parse(request->parameters[0]);
    const char *entry = json_string_value(parsed);
    bool blocks = equal(request->method, "PUT");
    if (!entry)
        refuse(request, INVALID_REQUEST,
               "name a domain, an address, or a range such as 192.0.2.0/24");
    else if (blocks && !blocklist_has_room(entry))
        refuse(request, TOO_LARGE, "the list holds %d entries, of which %d may be ranges",
               BLOCKED_MAX, BLOCKED_RANGES_MAX);
    else if (!blocks && !json_object_get(blocklist_entries(), entry))
        refuse(request, NOT_FOUND, "%s is not on the list", entry);
    else
        blocklist_set(entry, blocks, request->token->id, on_changed, request);
}
