#include "core/http/fleet/gather.h"

#include "core/fleet/membership.h"
#include "core/fleet/peers.h"
#include "core/http/proxy/forward.h"
#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/settings.h"
#include "lib/log.h"
#include "lib/text.h"

#define PATIENCE (5 * SECOND)
#define CURSOR_BYTES_MAX (32 * KIB)

const struct gathering_style session_gathering = {.goes_by_time = true};
const struct gathering_style audit_gathering = {true, "recorded_by", true};

struct part {
    struct gathering *gathering;
    char host[MEMBER_NAME_CAPACITY];
    json_t *page; /* NULL if it has not answered */
    size_t taken;
};

struct gathering {
    struct request *request;
    uint64_t limit;
    json_t *cursors; /* by host */
    json_t *refusal; /* by this host itself */
    unsigned refusal_status;
    size_t count, waiting;
    struct part parts[];
};

/* HOST.NUMBER, joined by underscores. NULL if it is not that. */
static json_t *parse_cursor(const char *text) {
    AUTO_JSON json_t *cursors = json_object();
    AUTO_FREE char *copy = copy_string(text);
    uint64_t unused;
    for (char *rest = *copy ? copy : NULL, *mark; (mark = strsep(&rest, "_"));) {
        const char *host = strsep(&mark, ".");
        if (!mark || !parse_number(mark, 10, &unused) || !has_only(host, LOWER_CASE_AND_DIGITS "-"))
            return NULL;
        json_object_set_new(cursors, host, json_string(mark));
    }
    return strlen(text) <= CURSOR_BYTES_MAX ? json_incref(cursors) : NULL;
}

static json_t *format_cursor(json_t *cursors) {
    AUTO_BUFFER struct buffer text = {0};
    const char *host;
    json_t *mark;
    json_object_foreach (cursors, host, mark)
        buffer_printf(&text, "%s%s.%s", text.size ? "_" : "", host, json_string_value(mark));
    return json_string(text.data ?: "");
}

static json_t *next_of(const struct part *part, const char *list) {
    return json_array_get(json_object_get(part->page, list), part->taken);
}

static const char *order_of(const struct part *part) {
    bool goes_by_time = part->gathering->request->route->gathers->goes_by_time;
    return json_string_value(next_of(part, goes_by_time ? "times" : "marks")) ?: "";
}

static struct part *first_part(struct gathering *gathering) {
    const struct request *request = gathering->request;
    const char *order = query_string(request, "order");
    bool rises = order ? strcasecmp(order, "asc") == 0 : request->route->gathers->goes_by_time;
    struct part *first = NULL;
    for (struct part *part = gathering->parts; part < gathering->parts + gathering->count; part++)
        if (next_of(part, "items") && json_is_string(next_of(part, "marks")) &&
            (!first || (rises ? strcmp(order_of(part), order_of(first))
                              : strcmp(order_of(first), order_of(part))) < 0))
            first = part;
    return first;
}

static void reply_merged(struct gathering *gathering) {
    struct request *request = gathering->request;
    const struct gathering_style *style = request->route->gathers;
    json_t *items = json_array(), *last = NULL;
    for (struct part *part;
         json_array_size(items) < gathering->limit && (part = first_part(gathering));
         part->taken++) {
        if (style->host_member)
            json_object_set_new(next_of(part, "items"), style->host_member,
                                json_string(part->host));
        /* A session that is changing hands may be in two parts. */
        if (style->goes_by_time || !json_equal(last, next_of(part, "marks")))
            json_array_append(items, next_of(part, "items"));
        json_object_set(gathering->cursors, part->host, last = next_of(part, "marks"));
    }
    AUTO_JSON json_t *unanswered = json_array();
    AUTO_BUFFER struct buffer names = {0};
    bool has_more = first_part(gathering) != NULL;
    for (const struct part *part = gathering->parts; part < gathering->parts + gathering->count;
         part++) {
        has_more |= json_get_bool(part->page, "more");
        if (part->page)
            continue;
        json_array_append_new(unanswered, json_string(part->host));
        buffer_printf(&names, "%s%s", names.size ? ", " : "", part->host);
    }
    if (style->goes_by_time)
        reply_json(request, 200,
                   json_pack("{s:o, s:o?, s:O}", "items", items, "next",
                             has_more ? format_cursor(gathering->cursors) : NULL, "unanswered",
                             unanswered));
    else
        reply_bare_page(request, items, has_more ? json_string_value(last) : NULL);
    if (names.size > 0)
        reply_header(request, "Mayfly-Unanswered", names.data);
}

static void count_down(struct gathering *gathering) {
    if (--gathering->waiting > 0)
        return;
    if (json_object_get(gathering->refusal, "type"))
        reply_problem(gathering->request, json_incref(gathering->refusal));
    else if (gathering->refusal)
        reply_json(gathering->request, gathering->refusal_status, json_incref(gathering->refusal));
    else
        reply_merged(gathering);
    for (size_t i = 0; i < gathering->count; i++)
        json_decref(gathering->parts[i].page);
    json_decref(gathering->cursors);
    json_decref(gathering->refusal);
    free(gathering);
}

static void on_page(void *userdata, unsigned status, json_t *reply, const struct failure *failure) {
    struct part *part = userdata;
    struct gathering *gathering = part->gathering;
    if (status == 200 && json_object_get(reply, "marks"))
        part->page = json_incref(reply);
    if (status >= 400 && status < 500 && equal(part->host, membership_name())) {
        gathering->refusal = json_incref(reply);
        gathering->refusal_status = status;
    }
    count_down(gathering);
}

static void ask(struct part *part, const struct member *host) {
    struct request *request = part->gathering->request;
    const char *cursor = json_get_string(part->gathering->cursors, host->name);
    AUTO_BUFFER struct buffer target = {0};
    struct http http;
    passed_target(request, "cursor", &target);
    if (cursor)
        buffer_printf(&target, "cursor=%s", cursor);
    pass_prepare(&http, request, host, target.data, PATIENCE);
    peer_sign(&http, PEER_HEADER);
    part->gathering->waiting++;
    http_fetch(&http, on_page, part);
}

bool gather(struct request *request) {
    const struct gathering_style *style = request->route->gathers;
    if (!style || !fleet_is_on() || request->is_part || request_header(request, HOST_HEADER) ||
        hops_of(request) > 0)
        return false;
    uint64_t limit = PAGE_LIMIT_DEFAULT;
    AUTO_JSON json_t *cursors = parse_cursor(query_string(request, "cursor") ?: "");
    if (!act_for(request, NULL) ||
        !query_number(request, "limit", 1, style->page_max ? UINT32_MAX : PAGE_LIMIT_MAX, &limit))
        return true;
    if (!cursors)
        refuse(request, INVALID_REQUEST, "\"cursor\" is not one that this list gave");
    else if (!member_find(membership_name()))
        refuse(request, FLEET_UNAVAILABLE,
               "this host does not yet know the others; name one with " HOST_HEADER);
    if (request_is_answered(request))
        return true;
    size_t count = 0;
    LIST_FOR_EACH (struct member, member, members_all(), link)
        count++;
    struct gathering *gathering = allocate(sizeof *gathering + count * sizeof *gathering->parts);
    *gathering = (struct gathering){request, MIN(limit, style->page_max ?: limit),
                                    json_incref(cursors), .waiting = 1};
    LIST_FOR_EACH (struct member, member, members_all(), link) {
        bool is_lost = member->state == MEMBER_LOST && !equal(member->name, membership_name());
        if (is_lost && !style->misses_lost_hosts)
            continue;
        struct part *part = &gathering->parts[gathering->count++];
        *part = (struct part){gathering};
        memcpy(part->host, member->name, sizeof part->host);
        if (!is_lost)
            ask(part, member);
    }
    count_down(gathering);
    return true;
}
