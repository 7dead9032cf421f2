#include "core/fleet/etcd_batch.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/list.h"
#include "lib/loop.h"

/* By default etcd takes 128 operations, and counts those of the longest nested transaction too. */
#define BATCH_MAX 100
/* A call that takes longer no longer holds up the next. */
#define OVERDUE (250 * MILLISECOND)
/* Creates are refused while a call is this late, and this many transactions have no answer. */
#define LATE (500 * MILLISECOND)
#define BACKLOG_MAX 16

struct entry {
    struct link link;
    char *key;
    json_t *transaction;
    etcd_callback *callback;
    void *userdata;
};

struct batch {
    struct link link, entries;
    uint64_t sent;
    bool is_nested;
};

static struct link waiting = LIST_INITIALIZER(waiting), under_way = LIST_INITIALIZER(under_way);
static struct timer timer;
static size_t backlog;
static uint64_t last_sent;

static void send_next(struct timer *unused);

int etcd_batch_check(struct failure *failure) {
    const struct batch *oldest = LIST_FIRST(&under_way, struct batch, link);
    return backlog >= BACKLOG_MAX && oldest && monotonic_now() - oldest->sent > LATE
               ? fail(failure, -EHOSTUNREACH, "etcd is behind with %zu of this host's writes",
                      backlog)
               : 0;
}

static void on_reply(void *userdata, json_t *reply, const struct failure *failure) {
    AUTO_FREE struct batch *batch = userdata;
    const json_t *responses = json_object_get(reply, "responses");
    struct failure strange;
    size_t index = 0;
    fail(&strange, -EHOSTUNREACH, "etcd has given a strange reply");
    list_remove(&batch->link);
    timer_start(&timer, 0, send_next);
    LIST_FOR_EACH (struct entry, entry, &batch->entries, link) {
        json_t *own = batch->is_nested
                          ? json_object_get(json_array_get(responses, index++), "response_txn")
                          : reply;
        /* Only the outer one says which revision they have made. */
        bool is_good = json_object_set(own, "header", json_object_get(reply, "header")) == 0;
        backlog--;
        entry->callback(entry->userdata, is_good ? own : NULL, is_good ? NULL : failure ?: &strange);
        json_decref(entry->transaction);
        free(entry->key);
        free(entry);
    }
}

/* etcd refuses a call that may write one key twice. */
static json_t *fill(struct batch *batch) {
    AUTO_JSON json_t *keys = json_object();
    json_t *parts = json_array();
    list_init(&batch->entries);
    LIST_FOR_EACH (struct entry, entry, &waiting, link) {
        if (json_array_size(parts) == BATCH_MAX || json_object_get(keys, entry->key))
            break;
        json_object_set_new(keys, entry->key, json_true());
        json_array_append_new(parts, json_pack("{s:O}", "request_txn", entry->transaction));
        list_remove(&entry->link);
        list_append(&batch->entries, &entry->link);
    }
    return parts;
}

static void send_next(struct timer *unused) {
    const uint64_t now = monotonic_now();
    if (list_is_empty(&waiting))
        return;
    if (list_is_empty(&under_way) || now >= last_sent + OVERDUE) {
        struct batch *batch = NEW(struct batch);
        batch->sent = last_sent = now;
        list_append(&under_way, &batch->link);
        AUTO_JSON json_t *parts = fill(batch);
        /* Each level costs etcd's gateway another parse. */
        batch->is_nested = json_array_size(parts) > 1;
        etcd_call("kv/txn",
                  batch->is_nested
                      ? etcd_transaction(NULL, json_incref(parts), NULL)
                      : json_incref(json_object_get(json_array_get(parts, 0), "request_txn")),
                  on_reply, batch);
    }
    timer_start(&timer, last_sent + OVERDUE - now, send_next);
}

void etcd_transact_in_batch(const char *key, json_t *conditions, json_t *then, json_t *otherwise,
                            etcd_callback *callback, void *userdata) {
    struct entry *entry = NEW(struct entry);
    *entry = (struct entry){.key = copy_string(key),
                            .transaction = etcd_transaction(conditions, then, otherwise),
                            .callback = callback,
                            .userdata = userdata};
    list_append(&waiting, &entry->link);
    backlog++;
    timer_start(&timer, 0, send_next);
}
