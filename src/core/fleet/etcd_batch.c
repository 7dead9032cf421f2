#include "core/fleet/etcd_batch.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/list.h"
#include "lib/loop.h"

/* By default etcd takes 128 operations, and counts those of the longest nested transaction too. */
#define BATCH_MAX 100
/* A call that takes longer no longer holds up the next. */
#define OVERDUE (250 * MILLISECOND)
#define CALLS_MAX 4

struct entry {
    struct link link;
    char *key;
    json_t *transaction;
    etcd_callback *callback;
    void *userdata;
};

static struct link waiting = LIST_INITIALIZER(waiting);
static struct timer timer;
static unsigned calls;
static uint64_t last_sent;

static void send_next(struct timer *unused);

/* `reply` is NULL after a failure. */
static void answer_all(struct link *entries, json_t *reply, const struct failure *failure) {
    size_t index = 0;
    LIST_FOR_EACH (struct entry, entry, entries, link) {
        json_t *own = json_object_get(json_array_get(json_object_get(reply, "responses"), index++),
                                      "response_txn");
        struct failure strange;
        fail(&strange, -EHOSTUNREACH, "etcd has given a strange reply");
        /* Only the outer one says which revision they have made. */
        bool is_good = json_object_set(own, "header", json_object_get(reply, "header")) == 0;
        entry->callback(entry->userdata, is_good ? own : NULL, is_good ? NULL : failure ?: &strange);
        json_decref(entry->transaction);
        free(entry->key);
        free(entry);
    }
}

static void on_reply(void *userdata, json_t *reply, const struct failure *failure) {
    AUTO_FREE struct link *entries = userdata;
    calls--;
    timer_start(&timer, 0, send_next);
    answer_all(entries, reply, failure);
}

/* etcd refuses a call that may write one key twice. */
static json_t *take_batch(struct link *entries) {
    AUTO_JSON json_t *keys = json_object();
    json_t *parts = json_array();
    list_init(entries);
    LIST_FOR_EACH (struct entry, entry, &waiting, link) {
        if (json_array_size(parts) == BATCH_MAX || json_object_get(keys, entry->key))
            break;
        json_object_set_new(keys, entry->key, json_true());
        json_array_append_new(parts, json_pack("{s:O}", "request_txn", entry->transaction));
        list_remove(&entry->link);
        list_append(entries, &entry->link);
    }
    return parts;
}

static void send_next(struct timer *unused) {
    const uint64_t now = monotonic_now();
    if (list_is_empty(&waiting))
        return;
    if (calls > 0 && now < last_sent + OVERDUE) {
        timer_start(&timer, last_sent + OVERDUE - now, send_next);
        return;
    }
    struct link *entries = NEW(struct link);
    json_t *parts = take_batch(entries);
    timer_start(&timer, 0, send_next);
    if (calls < CALLS_MAX) {
        calls++;
        last_sent = now;
        etcd_transact(NULL, parts, NULL, on_reply, entries);
        return;
    }
    struct failure failure;
    fail(&failure, -EHOSTUNREACH, "etcd has not answered this host's last %d calls", CALLS_MAX);
    answer_all(entries, NULL, &failure);
    json_decref(parts);
    free(entries);
}

void etcd_transact_in_batch(const char *key, json_t *conditions, json_t *then, json_t *otherwise,
                            etcd_callback *callback, void *userdata) {
    struct entry *entry = NEW(struct entry);
    *entry = (struct entry){.key = copy_string(key),
                            .transaction = etcd_transaction(conditions, then, otherwise),
                            .callback = callback,
                            .userdata = userdata};
    list_append(&waiting, &entry->link);
    timer_start(&timer, 0, send_next);
}
