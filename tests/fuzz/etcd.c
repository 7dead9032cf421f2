#include "etcd.h"

#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/fleet/etcd.h"
#include "lib/text.h"
#include "support.h"

/* By key. Each is as etcd would send it. */
static json_t *kvs, *remembered;
static int64_t revision = 1;
static void (*on_changed)(const char *key, const json_t *message);

void model_start(void (*changed)(const char *key, const json_t *message)) {
    kvs = json_object();
    on_changed = changed;
}

int64_t model_revision(void) {
    return revision;
}

static json_t *encoded(const char *text) {
    AUTO_BUFFER struct buffer digits = {0};
    append_base64(&digits, text, strlen(text));
    return json_string(digits.data);
}

char *model_key(const json_t *range) {
    AUTO_BUFFER struct buffer key = {0};
    CHECK(append_unbase64(&key, json_get_string(range, "key") ?: ""));
    return copy_string(key.data);
}

static void change(const char *key, json_t *value) {
    const json_t *old = json_object_get(kvs, key);
    AUTO_JSON json_t *now = json_sprintf("%ld", ++revision);
    json_t *kv =
        json_pack("{s:o, s:O*, s:O, s:O}", "key", encoded(key), "value", value, "create_revision",
                  json_object_get(old, "create_revision") ?: now, "mod_revision", now);
    AUTO_JSON json_t *message = json_pack("{s:{s:[{s:o, s:s*}]}}", "result", "events", "kv", kv,
                                          "type", value ? NULL : "DELETE");
    if (value)
        json_object_set_nocheck(kvs, key, kv);
    else
        json_object_del(kvs, key);
    on_changed(key, message);
}

void model_set(const char *key, const char *value) {
    AUTO_JSON json_t *digits = value ? encoded(value) : NULL;
    change(key, digits);
}

/* A range is one key, or a whole folder. */
static json_t *find(const json_t *range, struct buffer *subject) {
    AUTO_FREE char *first = model_key(range);
    json_t *found = json_array(), *kv;
    const char *key;
    buffer_printf(subject, " %s", first);
    json_object_foreach (kvs, key, kv)
        if (json_object_get(range, "range_end") ? after_prefix(key, first) != NULL
                                                : equal(key, first))
            json_array_append(found, kv);
    return found;
}

static bool holds(const json_t *condition, struct buffer *subject) {
    AUTO_JSON json_t *found = find(condition, subject);
    const char *name =
        json_object_get(condition, "mod_revision") ? "mod_revision" : "create_revision";
    return etcd_number(json_array_get(found, 0), name) == etcd_number(condition, name);
}

static json_t *transact(const json_t *request, struct buffer *subject);

// NOLINTNEXTLINE(misc-no-recursion): as deep as the core nests them, which is once.
static json_t *operate(const json_t *operation, struct buffer *subject) {
    const json_t *nested = json_object_get(operation, "request_txn");
    if (nested)
        return json_pack("{s:o}", "response_txn", transact(nested, subject));
    const json_t *put = json_object_get(operation, "request_put"),
                 *get = json_object_get(operation, "request_range"),
                 *removal = json_object_get(operation, "request_delete_range");
    AUTO_JSON json_t *found = find(put ?: get ?: removal, subject);
    for (size_t i = 0; i < (put ? 1 : removal ? json_array_size(found) : 0); i++) {
        AUTO_FREE char *key = model_key(put ?: json_array_get(found, i));
        change(key, json_object_get(put, "value"));
    }
    return get ? json_pack("{s:{s:O}}", "response_range", "kvs", found) : json_object();
}

// NOLINTNEXTLINE(misc-no-recursion)
static json_t *transact(const json_t *request, struct buffer *subject) {
    const json_t *conditions = json_object_get(request, "compare");
    bool succeeds = true;
    for (size_t i = 0; i < json_array_size(conditions); i++)
        succeeds &= holds(json_array_get(conditions, i), subject);
    const json_t *operations = json_object_get(request, succeeds ? "success" : "failure");
    json_t *responses = json_array();
    /* Each change has a revision of its own here, and the reply must name that of the first. */
    int64_t before = revision;
    for (size_t i = 0; i < json_array_size(operations); i++)
        json_array_append_new(responses, operate(json_array_get(operations, i), subject));
    return json_pack("{s:b, s:o, s:{s:o}}", "succeeded", succeeds, "responses", responses, "header",
                     "revision", json_sprintf("%ld", before + (revision > before)));
}

json_t *model_call(const char *method, const json_t *request, struct buffer *subject) {
    if (equal(method, "kv/txn"))
        return transact(request, subject);
    if (equal(method, "kv/range"))
        return json_pack("{s:o, s:{s:o}}", "kvs", find(request, subject), "header", "revision",
                         json_sprintf("%ld", revision));
    return json_pack("{s:s, s:{s:s}}", "ID", "7", "result", "TTL", "20");
}

void model_remember(void) {
    remembered = json_copy(kvs);
}

void model_restore(void) {
    AUTO_JSON json_t *all = json_copy(kvs);
    const char *key;
    json_t *unused;
    json_object_update(all, remembered);
    json_object_foreach (all, key, unused) {
        json_t *wanted = json_object_get(json_object_get(remembered, key), "value"),
               *held = json_object_get(json_object_get(kvs, key), "value");
        if (!json_equal(wanted, held))
            change(key, wanted);
    }
}
