#include "core/snapshot/garbage_collection.h"

#include <stdlib.h>

#include "core/snapshot/index.h"
#include "core/storage/service.h"
#include "core/storage/snapshots.h"
#include "lib/allocate.h"
#include "lib/json.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/text.h"

#define RETRY_PERIOD MINUTE
#define REST_MIN SECOND
/* After a round, its owner rests this many times as long as it took. */
#define REST_FACTOR 10

struct plan {
    struct link link;
    char *owner;
    uint64_t due, rest_until; /* wall clock */
    bool is_half_done;        /* its last round waits for the store's other users */
};

static struct link plans = LIST_INITIALIZER(plans);
static struct timer timer;
static uint64_t scan_due;
static bool is_running;
static bool (*session_lives)(const char *id);

static void review(struct timer *unused);

void gc_schedule(const char *owner, uint64_t time) {
    struct plan *found = NULL;
    LIST_FOR_EACH (struct plan, plan, &plans, link)
        found = equal(plan->owner, owner) ? plan : found;
    if (!found) {
        found = NEW(struct plan);
        *found = (struct plan){.owner = copy_string(owner), .due = UINT64_MAX};
        list_append(&plans, &found->link);
    }
    found->due = MIN(found->due, time);
    timer_start(&timer, 0, review);
}

void gc_scan_owners(void) {
    scan_due = 0;
    timer_start(&timer, 0, review);
}

static void note_garbage(const char *owner, uint64_t time) {
    if (owner)
        gc_schedule(owner, time);
    else
        gc_scan_owners();
}

static void note_size(const char *owner, uint64_t bytes) {
    struct tenant *tenant = tenant_find(owner);
    if (!tenant)
        return;
    tenant->stored_bytes = bytes;
    tenant->has_new_size = true;
}

void gc_configure(bool (*lives)(const char *session_id)) {
    static const struct storage_observer observer = {note_garbage, note_size};
    session_lives = lives;
    storage_observe(&observer);
}

WAITS static void scan_owners(void) {
    AUTO_JSON json_t *reply = NULL;
    struct failure failure;
    scan_due = UINT64_MAX;
    int result =
        storage_call(NULL, json_pack("{s:s}", "op", "scan_owners"), NULL, &reply, &failure);
    const char *trouble = result < 0 ? failure.text : json_get_string(reply, "trouble");
    const json_t *names = json_object_get(reply, "names");
    if (trouble)
        log_warning("the store's keys are not all in order: %s", trouble);
    else if (json_get_integer(reply, "rewrapped") > 0)
        log_info("every key is under the current master key, and the others can go");
    for (size_t i = 0; i < json_array_size(names); i++)
        gc_schedule(json_string_value(json_array_get(names, i)), 0);
    scan_due =
        MIN(scan_due, cautious_now() + (json_get_bool(reply, "is_done") ? HOUR : RETRY_PERIOD));
}

/* A crash, or a store that was down, has left them. */
static void remove_ended_sessions(const char *owner, json_t *paused) {
    const char *name;
    json_t *id;
    json_object_foreach (paused, name, id)
        if (!session_lives(json_string_value(id)))
            storage_discard(owner, PAUSED_FOLDER, name);
}

WAITS static void sweep(struct plan *plan) {
    AUTO_JSON json_t *reply = NULL;
    struct failure failure;
    uint64_t began = cautious_now();
    /* A round that only finishes the last has not looked for anything new. */
    plan->due = plan->is_half_done ? began : UINT64_MAX;
    index_note_sweep();
    int result = storage_call(NULL, json_pack("{s:s, s:s}", "op", "sweep", "owner", plan->owner),
                              NULL, &reply, &failure);
    uint64_t now = cautious_now(), next = json_get_integer(reply, "next_expiry");
    plan->is_half_done = result == 0 && !json_get_bool(reply, "is_done");
    if (result < 0) {
        log_warning("cannot collect the snapshots of %s: %s", plan->owner, failure.text);
        next = now + RETRY_PERIOD;
    } else if (plan->is_half_done) {
        next = now;
    } else if (tenant_find(plan->owner)) {
        note_size(plan->owner, json_get_integer(reply, "owner_bytes"));
        index_reconcile(plan->owner, json_object_get(reply, "snapshots"));
    }
    plan->due = MIN(plan->due, next == INT64_MAX ? UINT64_MAX : next);
    plan->rest_until = now + MAX(REST_FACTOR * (MAX(now, began) - began), REST_MIN);
    remove_ended_sessions(plan->owner, json_object_get(reply, "paused"));
}

/* One at a time: a round for an owner, or with NULL the scan. */
WAITS static void run(void *plan) {
    is_running = true;
    if (plan)
        sweep(plan);
    else
        scan_owners();
    is_running = false;
    timer_start(&timer, 0, review);
}

static void review(struct timer *unused) {
    if (is_running)
        return;
    struct plan *first = NULL;
    uint64_t now = cautious_now(), next = scan_due;
    LIST_FOR_EACH (struct plan, plan, &plans, link) {
        uint64_t due = MAX(plan->due, plan->rest_until);
        if (plan->due == UINT64_MAX && plan->rest_until < now) {
            list_remove(&plan->link);
            free(plan->owner);
            free(plan);
        } else if (due < next) {
            first = plan;
            next = due;
        }
    }
    if (next <= now)
        task_start(run, first);
    else
        timer_start(&timer, MIN(next - now, HOUR), review);
}
