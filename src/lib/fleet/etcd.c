#include "lib/fleet/etcd.h"

#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/settings.h"
#include "lib/io.h"
#include "lib/metrics.h"
#include "lib/random.h"
#include "lib/text.h"

#define CALL_PATIENCE (3 * SECOND)

struct call {
    const char *method;
    json_t *request;
    unsigned turn, tries;
    uint64_t began;
    etcd_callback *callback;
    void *userdata;
};

static unsigned turn;

unsigned etcd_turn(void) {
    return turn;
}

static const char *endpoint_of(unsigned which) {
    static unsigned first;
    while (first == 0) /* so that the hosts spread over them */
        random_bytes(&first, sizeof first);
    const json_t *all = fleet_endpoints();
    return json_string_value(json_array_get(all, ((size_t)first + which) % json_array_size(all)));
}

static void set_blob(const struct http *http, CURLoption option, const struct buffer *text) {
    if (text->size > 0)
        curl_easy_setopt(http->easy, option,
                         (&(struct curl_blob){text->data, text->size, CURL_BLOB_COPY}));
}

void etcd_prepare(struct http *http, const char *method, const json_t *request, uint64_t timeout) {
    AUTO_FREE char *path = format_string("/v3/%s", method);
    http_prepare(http, endpoint_of(turn), path, timeout);
    http_set_body(http, request);
    http_add_header(http, "Content-Type", "application/json");
    /* Or a server that has lost the others would keep a watch open, and silent. */
    http_add_header(http, "Grpc-Metadata-Hasleader", "true");
    set_blob(http, CURLOPT_SSLCERT_BLOB, &fleet_files()->certificate);
    set_blob(http, CURLOPT_SSLKEY_BLOB, &fleet_files()->private_key);
}

static void try(struct call *call);

/* A call goes on to the next endpoint only if it cannot have taken effect. From etcd 3.6, a refusal
 * has only its "message", and no "error". */
static void on_reply(void *userdata, unsigned status, json_t *reply, const struct failure *lost) {
    struct call *call = userdata;
    json_t *error = json_object_get(reply, "error");
    bool is_good = status == 200 && reply && !error;
    const char *message = json_get_string(json_is_object(error) ? error : reply, "message");
    message = lost ? lost->text : message ?: json_string_value(error);
    struct failure failure;
    fail(&failure, -EHOSTUNREACH, "etcd at %s: %.300s", endpoint_of(call->turn),
         message ?: "a strange reply");
    if (!is_good && (lost || status / 100 != 4) && call->turn == turn)
        turn++;
    if (lost && lost->error == -ECONNREFUSED &&
        ++call->tries < json_array_size(fleet_endpoints())) {
        try(call);
        return;
    }
    metric_observe(METRIC_ETCD_SECONDS, monotonic_now() - call->began, "outcome=\"%s\"",
                   is_good ? "answered" : "failed");
    call->callback(call->userdata, is_good ? reply : NULL, is_good ? NULL : &failure);
    json_decref(call->request);
    free(call);
}

static void try(struct call *call) {
    struct http http;
    call->turn = turn;
    etcd_prepare(&http, call->method, call->request, CALL_PATIENCE);
    http_fetch(&http, on_reply, call);
}

static void ignore(void *userdata, json_t *reply, const struct failure *failure) {
}

void etcd_call(const char *method, json_t *request, etcd_callback *callback, void *userdata) {
    struct call *call = NEW(struct call);
    *call = (struct call){method, request, .began = monotonic_now(), .callback = callback ?: ignore,
                          .userdata = userdata};
    try(call);
}

static json_t *encoded(const char *text) {
    AUTO_BUFFER struct buffer digits = {0};
    append_base64(&digits, text, strlen(text));
    return json_string(digits.data);
}

static char *whole_key(const char *key) {
    return format_string("mayfly/%s/%s", fleet_settings()->name, key);
}

json_t *etcd_range(const char *key) {
    AUTO_FREE char *whole = whole_key(key);
    json_t *range = json_pack("{s:o}", "key", encoded(whole));
    char *last = whole + strlen(whole) - 1;
    if ((*last)++ == '/')
        json_object_set_new(range, "range_end", encoded(whole));
    return range;
}

json_t *etcd_get(const char *key) {
    return json_pack("{s:o}", "request_range", etcd_range(key));
}

json_t *etcd_put(const char *key, const char *value, int64_t lease) {
    json_t *put = etcd_range(key);
    json_object_set_new(put, "value", encoded(value));
    if (lease)
        json_object_set_new(put, "lease", json_sprintf("%ld", lease));
    return json_pack("{s:o}", "request_put", put);
}

json_t *etcd_delete(const char *key) {
    return json_pack("{s:o}", "request_delete_range", etcd_range(key));
}

static json_t *condition(const char *key, const char *target, const char *name, int64_t revision) {
    json_t *compare = etcd_range(key);
    json_object_set_new(compare, "target", json_string(target));
    json_object_set_new(compare, name, json_sprintf("%ld", revision));
    return compare;
}

json_t *etcd_if_modified_at(const char *key, int64_t revision) {
    return condition(key, "MOD", "mod_revision", revision);
}

json_t *etcd_if_created_at(const char *key, int64_t revision) {
    return condition(key, "CREATE", "create_revision", revision);
}

json_t *etcd_transaction(json_t *conditions, json_t *then, json_t *otherwise) {
    return json_pack("{s:o*, s:o*, s:o*}", "compare", conditions, "success", then, "failure",
                     otherwise);
}

void etcd_transact(json_t *conditions, json_t *then, json_t *otherwise, etcd_callback *callback,
                   void *userdata) {
    etcd_call("kv/txn", etcd_transaction(conditions, then, otherwise), callback, userdata);
}

int64_t etcd_number(const json_t *object, const char *name) {
    uint64_t number = 0;
    parse_number(json_get_string(object, name) ?: "0", 10, &number);
    return (int64_t)number;
}

int64_t etcd_revision(const json_t *reply) {
    return etcd_number(json_object_get(reply, "header"), "revision");
}

static json_t *decoded(const json_t *kv, const char *name, size_t skipped) {
    AUTO_BUFFER struct buffer text = {0};
    return append_unbase64(&text, json_get_string(kv, name) ?: "") && text.size > skipped
               ? json_repaired(text.data + skipped, text.size - skipped)
               : json_string("");
}

json_t *etcd_entry(const json_t *kv, const char *prefix) {
    AUTO_FREE char *root = whole_key("");
    AUTO_JSON json_t *key = decoded(kv, "key", strlen(root));
    if (!after_prefix(json_string_value(key), prefix))
        return NULL;
    return json_pack("{s:O, s:o, s:I, s:I}", "key", key, "value", decoded(kv, "value", 0),
                     "created", (json_int_t)etcd_number(kv, "create_revision"), "modified",
                     (json_int_t)etcd_number(kv, "mod_revision"));
}

json_t *etcd_entries(const json_t *reply, size_t part, const char *prefix) {
    const json_t *response = json_array_get(json_object_get(reply, "responses"), part);
    const json_t *kvs = json_object_get(json_object_get(response, "response_range"), "kvs");
    json_t *entries = json_array();
    for (size_t i = 0; i < json_array_size(kvs); i++)
        json_array_append_new(entries, etcd_entry(json_array_get(kvs, i), prefix));
    return entries;
}
