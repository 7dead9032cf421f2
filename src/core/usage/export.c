#include "core/usage/export.h"

#include "core/db/database.h"
#include "core/fleet/seal.h"
#include "core/storage/service.h"
#include "core/usage/table.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/settings.h"
#include "lib/log.h"
#include "lib/text.h"

#define PAGE_ROWS 1000
#define LISTINGS_MAX 4
#define PERIOD_MAX (10 * SECOND)

#define COLUMNS                                                                                  \
    "facet, day, tenant, tenant_number, value, sessions, vcpu_ms, mib_ms, cpu_ms, egress_bytes," \
    " download_bytes, stored_bytes"

/* An object is named SOURCE.PAGE.REVISION. The revision is the time of the export. */
struct page_name {
    char source[32];
    uint64_t page, revision;
};

static struct wait_queue resting;
static bool is_finishing, is_finished;
static json_t *own_names; /* by page: what this daemon has exported last */

static struct semaphore importing;
static uint64_t imported_at;
static json_t *present_then;

WAITS static int call_store(const char *operation, const char *name, const char *text,
                            json_t **ret_reply, struct failure *failure) {
    return storage_call(NULL,
                        json_pack("{s:s, s:s*, s:s*}", "op", operation, "name", name, "text", text),
                        NULL, ret_reply, failure);
}

WAITS static int put_page(json_int_t page, const json_t *rows, struct failure *failure) {
    static uint64_t revision;
    revision = MAX(wall_now(), revision + 1);
    AUTO_FREE char *key = format_string("%lld", page),
                   *name = format_string("%s.%s.%lu", storage_user(), key, revision),
                   *sealed = fleet_seal(name, rows);
    if (call_store("put_usage", name, sealed, NULL, failure) < 0)
        return failure->error;
    if (json_get_string(own_names, key))
        call_store("remove_usage", json_get_string(own_names, key), NULL, NULL, IGNORED);
    return json_object_set_new(own_names, key, json_string(name));
}

/* Returns whether there was one to export. A row that changes meanwhile is due again. */
WAITS static int export_page(uint64_t *from, struct failure *failure) {
    AUTO_JSON json_t *due = NULL, *found = NULL;
    if (AWAIT(&due, failure, database_look_up,
              "SELECT number FROM usage INDEXED BY usage_to_export WHERE export < 2"
              " AND number >= ? ORDER BY number LIMIT 1",
              json_pack("[I]", (json_int_t)*from)) < 0)
        return failure->error;
    if (json_array_size(due) == 0)
        return 0;
    json_int_t page = json_get_integer(json_array_get(due, 0), "number") / PAGE_ROWS;
    *from = (page + 1) * PAGE_ROWS;
    AUTO_JSON json_t *span = json_pack("[I, I]", page * PAGE_ROWS, (json_int_t)*from - 1);
    struct transaction *transaction = transaction_new();
    transaction_add(transaction,
                    "UPDATE usage SET export = 1 WHERE export = 0 AND number BETWEEN ? AND ?",
                    json_incref(span));
    transaction_add(transaction,
                    "SELECT json_group_array(json_array(" COLUMNS ")) AS rows FROM usage"
                    " WHERE number BETWEEN ? AND ?",
                    json_incref(span));
    if (transaction_commit_and_wait(transaction, &found, failure) < 0 ||
        put_page(page, json_array_get(found, 0), failure) < 0 ||
        AWAIT(NULL, failure, database_query,
              "UPDATE usage SET export = 2 WHERE export = 1 AND number BETWEEN ? AND ?",
              json_incref(span)) < 0)
        return failure->error;
    return 1;
}

WAITS static void run(void *unused) {
    for (bool has_failed = false;;) {
        struct failure failure;
        bool is_last = is_finishing;
        int result = 1;
        for (uint64_t from = 0; result > 0;)
            result = export_page(&from, &failure);
        if (result < 0 && !has_failed)
            log_warning("cannot export the usage, and will go on trying: %s", failure.text);
        has_failed = result < 0;
        is_finished = is_last;
        if (is_last || !is_finishing)
            wait_queue_wait_for(&resting, MIN(fleet_settings()->lease_s * SECOND / 2, PERIOD_MAX));
    }
}

void usage_export_start(void) {
    own_names = json_object();
    task_start(run, NULL);
}

bool usage_export_finish(void) {
    if (!is_finishing)
        wait_queue_wake_all(&resting);
    is_finishing = true;
    return is_finished;
}

static bool parse_name(const char *name, struct page_name *ret_name) {
    AUTO_FREE char *copy = copy_string(name);
    char *revision = copy;
    const char *source = strsep(&revision, "."), *page = strsep(&revision, ".");
    snprintf(ret_name->source, sizeof ret_name->source, "%s", source);
    return revision && has_only(source, LOWER_CASE_AND_DIGITS) &&
           parse_number(page, 10, &ret_name->page) &&
           parse_number(revision, 10, &ret_name->revision);
}

/* Takes a page that is not yet here. Fails with -ENOENT if its host has just replaced it. */
WAITS static int import_page(const char *name, const struct page_name *parts,
                             struct failure *failure) {
    AUTO_JSON json_t *known = NULL, *reply = NULL,
                     *key = json_pack("[s, I, I]", parts->source, (json_int_t)parts->page,
                                      (json_int_t)parts->revision);
    if (AWAIT(&known, failure, database_look_up,
              "SELECT 1 FROM usage_copies WHERE source = ? AND page = ? AND revision >= ? LIMIT 1",
              json_incref(key)) < 0)
        return failure->error;
    if (json_array_size(known) > 0)
        return 0;
    if (call_store("get_usage", name, NULL, &reply, failure) < 0)
        return failure->error;
    AUTO_JSON json_t *page = fleet_unseal(name, json_get_string(reply, "text"));
    if (!json_get_string(page, "rows"))
        return fail(failure, -EHOSTUNREACH, "%s/%s in the store is damaged", USAGE_FOLDER, name);
    struct transaction *transaction = transaction_new();
    transaction_add(transaction,
                    "DELETE FROM usage_copies WHERE source = ? AND page = ? AND revision < ?",
                    json_incref(key));
    json_array_append(key, json_object_get(page, "rows"));
    transaction_add(transaction,
                    "INSERT INTO usage_copies SELECT ?1, ?2, ?3, value ->> 0, value ->> 1,"
                    " value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6, value ->> 7,"
                    " value ->> 8, value ->> 9, value ->> 10, value ->> 11 FROM json_each(?4)",
                    json_incref(key));
    return transaction_commit_and_wait(transaction, NULL, failure);
}

/* By SOURCE.PAGE, the last revision of each. */
static json_t *last_revisions(const json_t *names) {
    json_t *last = json_object();
    struct page_name parts;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        size_t size = parse_name(name, &parts) ? (size_t)(strrchr(name, '.') - name) : 0;
        if (size &&
            parts.revision > (uint64_t)json_integer_value(json_object_getn(last, name, size)))
            json_object_setn_new(last, name, size, json_integer((json_int_t)parts.revision));
    }
    return last;
}

/* It also removes what a restarted host has replaced, and what is past its time. */
WAITS static int import_all(const json_t *present, struct failure *failure) {
    AUTO_JSON json_t *reply = NULL;
    if (call_store("list_usage", NULL, NULL, &reply, failure) < 0)
        return failure->error;
    const json_t *names = json_object_get(reply, "names");
    AUTO_JSON json_t *last = last_revisions(names);
    json_int_t oldest = (json_int_t)(cautious_now() - (USAGE_RETENTION_DAYS + 1) * DAY);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        struct page_name parts;
        if (!parse_name(name, &parts))
            continue;
        const json_t *latest = json_object_getn(last, name, strrchr(name, '.') - name);
        if ((json_int_t)parts.revision < MAX(oldest, json_integer_value(latest)))
            call_store("remove_usage", name, NULL, NULL, IGNORED);
        else if (!json_lists(present, parts.source) && import_page(name, &parts, failure) < 0)
            return failure->error;
    }
    return AWAIT(NULL, failure, database_query, "DELETE FROM usage_copies WHERE revision < ?",
                 json_pack("[I]", oldest));
}

int usage_import(const json_t *present, uint64_t age, struct failure *failure) {
    uint64_t began = monotonic_now();
    int result = 0;
    semaphore_take(&importing, 1);
    if (!json_equal(present, present_then) || imported_at + age < began) {
        began = monotonic_now();
        result = -ENOENT;
        for (int tries = 0; result == -ENOENT && tries < LISTINGS_MAX; tries++)
            result = import_all(present, failure);
        json_decref(present_then);
        present_then = result < 0 ? NULL : json_deep_copy(present);
        imported_at = began;
    }
    semaphore_give(&importing);
    return result;
}
