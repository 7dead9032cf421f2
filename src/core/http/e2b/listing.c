/* The list of sandboxes. They are all live, and so all in memory. */
#include <stdlib.h>

#include "core/http/e2b/adapt.h"
#include "core/http/e2b/sandboxes.h"
#include "core/http/e2b/snapshots.h"
#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/server/url.h"
#include "core/session/description.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* When it was created, in digits of a fixed width, and its id: these sort as the list does. */
struct entry {
    char text[20 + SANDBOX_ID_CAPACITY];
    const struct session *session;
};

struct filter {
    json_t *labels;
    const char *states, *template;
    uint64_t started_after;
};

/* The SDK escapes each name and value, makes a query of them, and sends that as one value. */
static char *decode_twice(const char *text) {
    AUTO_FREE char *once = NULL;
    char *twice = NULL;
    if (!url_decode(text, strlen(text), &once) && url_decode(once, strlen(once), &twice))
        return copy_string(once);
    return twice;
}

static bool read_metadata(const char *query, json_t *labels) {
    AUTO_FREE char *copy = copy_string(query);
    for (char *plus = copy; (plus = strchr(plus, '+'));)
        *plus = ' ';
    for (char *rest = *copy ? copy : NULL, *pair; (pair = strsep(&rest, "&"));) {
        AUTO_FREE char *name = decode_twice(strsep(&pair, "="));
        AUTO_FREE char *value = pair ? decode_twice(pair) : NULL;
        if (!name || !value)
            return false;
        json_object_set_new(labels, name, json_string(value));
    }
    return true;
}

/* Returns what is wrong, or NULL. */
static const char *read_filter(const struct request *request, struct filter *filter) {
    const char *after = query_string(request, "startedAfter"),
               *order = query_string(request, "order");
    filter->states = query_string(request, "state") ?: "running,paused";
    filter->template = query_string(request, "template");
    if (!read_metadata(query_string(request, "metadata") ?: "", filter->labels))
        return "\"metadata\" must be NAME=VALUE pairs, escaped and joined by &";
    if (after && !parse_time(after, &filter->started_after))
        return "\"startedAfter\" must be a time";
    if (*filter->states && !strstr(filter->states, "running") && !strstr(filter->states, "paused"))
        return "\"state\" must be running, paused or both";
    return order && !equal(order, "asc") && !equal(order, "desc") ? "\"order\" must be asc or desc"
                                                                  : NULL;
}

static bool matches(const struct session *session, const struct filter *filter) {
    const char *name;
    json_t *value;
    json_object_foreach (filter->labels, name, value)
        if (!json_equal(value, json_object_get(json_object_get(session->settings, "labels"), name)))
            return false;
    return session_is_live(session) && !json_object_get(session->settings, "purpose") &&
           session->created >= filter->started_after &&
           (!*filter->states ||
            strstr(filter->states, session_is_paused(session) ? "paused" : "running")) &&
           (!filter->template || e2b_is_of_template(session, filter->template));
}

static int by_cursor(const void *a, const void *b, void *direction) {
    return *(int *)direction > 0 ? strcmp(a, b) : strcmp(b, a);
}

static void reply_entries(struct request *request, const struct entry *entries, size_t count,
                          size_t limit) {
    json_t *items = json_array();
    AUTO_JSON json_t *marks = json_array();
    for (size_t i = 0; i < MIN(count, limit); i++) {
        AUTO_JSON json_t *session = session_describe(entries[i].session);
        json_array_append_new(items, e2b_describe(session));
        json_array_append_new(marks, json_string(entries[i].text));
    }
    if (request->is_part)
        reply_json(
            request, 200,
            json_pack("{s:o, s:O, s:b}", "items", items, "marks", marks, "more", count > limit));
    else
        reply_bare_page(request, items, count > limit ? entries[limit - 1].text : NULL);
}

void e2b_list(struct request *request) {
    AUTO_JSON json_t *labels = json_object();
    struct filter filter = {labels};
    uint64_t limit = E2B_PAGE_MAX;
    if (!act_for(request, NULL) || !query_number(request, "limit", 1, UINT32_MAX, &limit))
        return;
    const char *flaw = read_filter(request, &filter), *cursor = query_string(request, "nextToken");
    if (flaw) {
        refuse(request, INVALID_REQUEST, "%s", flaw);
        return;
    }

    int direction = equal(query_string(request, "order"), "asc") ? 1 : -1;
    AUTO_FREE struct entry *entries = NULL;
    size_t count = 0, capacity = 0;
    LIST_FOR_EACH (struct session, session, sessions_live(), link) {
        struct entry entry = {.session = session};
        snprintf(entry.text, sizeof entry.text, "%020lu%s", session->created, session->id);
        if (!token_tenant(request->token, session_tenant_name(session)) ||
            !matches(session, &filter) ||
            (cursor && *cursor && by_cursor(entry.text, cursor, &direction) <= 0))
            continue;
        if (count == capacity)
            entries =
                reallocate(entries, (capacity = 2 * capacity + E2B_PAGE_MAX) * sizeof *entries);
        entries[count++] = entry;
    }
    if (count > 0)
        qsort_r(entries, count, sizeof *entries, by_cursor, &direction);
    reply_entries(request, entries, count, MIN(limit, E2B_PAGE_MAX));
}
