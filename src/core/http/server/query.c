#include "core/http/server/query.h"

#include "core/http/server/problem.h"
#include "core/http/server/route.h"
#include "core/http/server/url.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* The one parameter that may be given more than once. */
#define REPEATABLE "label"

static void add_parameter(void *userdata, const char *name, const char *value) {
    struct request *request = userdata;
    if (request_is_answered(request) || (!*name && !*value))
        return;

    const char *known = request->route->query ?: " none";
    AUTO_FREE char *word = format_string(" %s ", name);
    AUTO_FREE char *decoded = NULL;
    const char *flaw = url_decode(value, strlen(value), &decoded);
    json_t *values = json_object_get(request->query, name);
    if (strchr(name, ' ') || !strstr(known, word)) {
        refuse(request, INVALID_REQUEST, "unknown query parameter \"%.80s\"; this route takes:%s",
               name, known);
    } else if (flaw || (values && !equal(name, REPEATABLE))) {
        refuse(request, INVALID_REQUEST, "\"%s\" %s", name, flaw ?: "is given twice");
    } else {
        if (!values)
            json_object_set_new(request->query, name, values = json_array());
        json_array_append_new(values, json_string(decoded));
    }
}

bool query_read(struct request *request) {
    request->query = json_object();
    request_visit_query(request, add_parameter, request);
    return !request_is_answered(request);
}

const char *query_string(const struct request *request, const char *name) {
    return json_string_value(json_array_get(json_object_get(request->query, name), 0));
}

bool query_bool(struct request *request, const char *name, bool *value) {
    const char *text = query_string(request, name);
    if (!text)
        return true;
    *value = strcasecmp(text, "true") == 0 || equal(text, "1") || equal(text, "");
    if (*value || strcasecmp(text, "false") == 0 || equal(text, "0"))
        return true;
    refuse(request, INVALID_REQUEST, "\"%s\" must be true or false", name);
    return false;
}

bool query_number(struct request *request, const char *name, uint64_t least, uint64_t most,
                  uint64_t *value) {
    const char *text = query_string(request, name);
    if (!text || (parse_number(text, 10, value) && *value >= least && *value <= most))
        return true;
    refuse(request, INVALID_REQUEST, "\"%s\" must be a whole number from %lu to %lu", name, least,
           most);
    return false;
}

bool query_seconds(struct request *request, const char *name, uint64_t most, double *value) {
    const char *text = query_string(request, name);
    if (!text)
        return true;
    char *end;
    *value = strtod(text, &end);
    if (end != text && !*end && *value >= 0 && *value <= (double)most)
        return true;
    refuse(request, INVALID_REQUEST, "\"%s\" must be a number of seconds from 0 to %lu", name,
           most);
    return false;
}

bool query_page(struct request *request, struct page *ret_page) {
    uint64_t after = 0, limit = PAGE_LIMIT_DEFAULT;
    const char *cursor = query_string(request, "cursor");
    if (cursor && *cursor && (!parse_number(cursor, 10, &after) || after > INT64_MAX)) {
        refuse(request, INVALID_REQUEST, "\"cursor\" is not one that this list gave");
        return false;
    }
    if (!query_number(request, "limit", 1, PAGE_LIMIT_MAX, &limit))
        return false;
    const char *order = query_string(request, "order") ?: "asc";
    bool falls = strcasecmp(order, "desc") == 0;
    if (!falls && strcasecmp(order, "asc") != 0) {
        refuse(request, INVALID_REQUEST, "\"order\" must be asc or desc");
        return false;
    }
    *ret_page = (struct page){after ?: falls ? INT64_MAX : 0, limit + 1, falls};
    return true;
}

/* For the host that merges the pages. A session shows its creation only to the second. */
static void reply_part(struct request *request, const json_t *rows, json_t *items) {
    json_t *marks = json_array(), *times = json_array();
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *time = json_get_string(json_array_get(items, i), "time");
        json_array_append_new(marks, json_sprintf("%ld", json_get_integer(row, "number")));
        json_array_append_new(
            times, json_string(time ?: format_exact_time(json_get_integer(row, "created")).text));
    }
    reply_json(request, 200,
               json_pack("{s:o, s:o, s:o, s:b}", "items", items, "marks", marks, "times", times,
                         "more", json_array_size(items) < json_array_size(rows)));
}

void reply_page(struct request *request, const json_t *rows,
                json_t *(*describe)(const json_t *row)) {
    struct page page;
    if (!query_page(request, &page))
        return;
    size_t count = MIN(json_array_size(rows), page.fetch - 1);
    json_t *items = json_array(), *next = NULL;
    for (size_t i = 0; i < count; i++)
        json_array_append_new(items, describe(json_array_get(rows, i)));
    if (request->is_part) {
        reply_part(request, rows, items);
        return;
    }
    if (count < json_array_size(rows))
        next = json_sprintf("%ld", json_get_integer(json_array_get(rows, count - 1), "number"));
    reply_json(request, 200, json_pack("{s:o, s:o?}", "items", items, "next", next));
}

void reply_bare_page(struct request *request, json_t *items, const char *next) {
    reply_json(request, 200, items);
    if (next)
        reply_header(request, "X-Next-Token", next);
}
