#include "core/events/lifecycle.h"

#include "core/db/audit.h"
#include "core/sandbox/settings.h"
#include "core/storage/service.h"
#include "lib/clock.h"
#include "lib/text.h"

#define RECORDS_AT_ONCE 200
/* Gathers a burst of events into one reading. */
#define REST (50 * MILLISECOND)
#define PATIENCE_MAX MINUTE

struct listener {
    struct link link;
    const struct tenant *tenant;
    bool has_news;
    struct wait_queue queue;
};

static struct link listeners = LIST_INITIALIZER(listeners);
static void (*on_news)(struct tenant *tenant);
static uint64_t started_at;

static void on_record(const char *name) {
    struct tenant *tenant = tenant_find(name);
    LIST_FOR_EACH (struct listener, listener, &listeners, link) {
        if (listener->tenant && listener->tenant != tenant)
            continue;
        listener->has_news = true;
        wait_queue_wake_all(&listener->queue);
    }
    if (tenant)
        on_news(tenant);
}

void lifecycle_start(uint64_t began, void (*note)(struct tenant *tenant)) {
    on_news = note;
    started_at = began;
    audit_watch_lifecycle(on_record);
}

bool is_event_type(const char *type) {
    for (const char *const *kind = audit_kinds; *kind; kind++)
        if (equal(type, *kind))
            return after_prefix(type, LIFECYCLE_PREFIX) != NULL;
    return false;
}

/* In the form that Standard Webhooks recommends. The time keeps an id from coming twice after a
 * host is restored from a backup. */
static json_t *describe(const json_t *row) {
    json_t *record = json_get_parsed(row, "record");
    uint64_t time = 0;
    parse_time(json_get_string(record, "time") ?: "", &time);
    json_t *event = json_pack(
        "{s:o, s:O, s:O, s:o}", "id",
        json_sprintf("evt_%s_%lx_%lx", storage_user(), json_get_integer(row, "number"), time),
        "type", json_object_get(record, "kind"), "timestamp", json_object_get(record, "time"),
        "data", record);
    if (!event)
        return NULL;
    json_object_del(record, "kind");
    json_object_del(record, "time");
    json_object_set_new(record, "host", json_string(isolation_settings()->host));
    return event;
}

WAITS static int search(const struct lifecycle_query *query, json_t **ret_rows,
                        struct failure *failure) {
    const struct tenant *tenant = query->tenant;
    const struct audit_filter filter = {
        .tenant = tenant ? tenant->name : NULL,
        .since = query->after ? 0 : query->since,
        .after = MAX((uint64_t)query->after, tenant ? tenant->audit_start : 0),
        .limit = RECORDS_AT_ONCE,
        .is_for_lifecycle = true};
    /* Its name may be another's by now. */
    if (tenant && tenant->is_leaving)
        return fail(failure, -ENOENT, "the tenant has been deleted");
    return AWAIT(ret_rows, failure, audit_search, &filter);
}

int lifecycle_read(struct lifecycle_query query, json_t **ret_page, struct failure *failure) {
    AUTO_JSON json_t *rows = NULL, *found = NULL;
    struct listener listener = {.tenant = query.tenant};
    if (AWAIT(&found, failure, database_look_up, "SELECT max(number) AS number FROM audit", NULL) <
        0)
        return failure->error;
    int64_t last = json_get_integer(json_array_get(found, 0), "number");
    /* The host has been restored from a backup, and numbers its records again. */
    if (query.after > last)
        query = (struct lifecycle_query){query.tenant, 0, started_at, query.patience};
    list_append(&listeners, &listener.link);
    int result = search(&query, &rows, failure);
    if (result == 0 && json_array_size(rows) == 0 && query.patience > 0 &&
        (listener.has_news || wait_queue_wait_for(&listener.queue, query.patience))) {
        json_decref(rows);
        rows = NULL;
        result = task_sleep(REST, failure) ?: search(&query, &rows, failure);
    }
    list_remove(&listener.link);
    if (result < 0)
        return result;

    /* Or each reading would search the whole period again. */
    if (json_array_size(rows) == 0 && query.after == 0 && query.since <= wall_now())
        query.after = last;
    json_t *events = json_array(), *numbers = json_array();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        query.after = json_get_integer(row, "number");
        if (json_object_get(row, "record") && json_array_append_new(events, describe(row)) == 0)
            json_array_append_new(numbers, json_integer(query.after));
    }
    *ret_page = json_pack("{s:o, s:o, s:I}", "events", events, "numbers", numbers, "mark",
                          (json_int_t)query.after);
    return 0;
}

json_t *lifecycle_question(const struct lifecycle_query *query) {
    const struct tenant *tenant = query->tenant;
    return json_pack("{s:s*, s:I, s:I, s:I, s:I}", "tenant", tenant ? tenant->name : NULL,
                     "tenant_number", (json_int_t)(tenant ? tenant->number : 0), "after",
                     (json_int_t)query->after, "since_us", (json_int_t)query->since, "patience_us",
                     (json_int_t)query->patience);
}

int lifecycle_answer(const json_t *question, json_t **ret_page, struct failure *failure) {
    const char *name = json_get_string(question, "tenant");
    struct tenant *tenant = tenant_find(name);
    if (name && (!tenant || tenant->number != json_get_integer(question, "tenant_number")))
        return fail(failure, -ENOENT, "this host does not know the tenant");
    const struct lifecycle_query query = {
        tenant ? tenant_ref(tenant) : NULL, json_get_integer(question, "after"),
        json_get_integer(question, "since_us"),
        MIN((uint64_t)json_get_integer(question, "patience_us"), PATIENCE_MAX)};
    int result = lifecycle_read(query, ret_page, failure);
    tenant_unref(tenant);
    return result;
}
