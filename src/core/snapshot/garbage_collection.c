#include "core/snapshot/garbage_collection.h"

#include "core/snapshot/index.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/list.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/text.h"
#include "lib/workers.h"
#include "services/storage/collector.h"
#include "services/storage/objects.h"
#include "services/storage/saving.h"

#define RETRY_PERIOD MINUTE
#define REST_MIN SECOND
/* After a round, its owner rests this many times as long as it took. */
#define REST_FACTOR 10

struct owner {
    struct link link;
    char *name;
    uint64_t due, rest_until; /* wall clock */
    struct sweep sweep;
};

/* One job at a time: a round for an owner, or with none the survey. */
static struct {
    struct job job;
    bool is_running;
    struct owner *owner;
    uint64_t began, counted;
    json_t *names;
    unsigned rewrapped;
    int result;
    struct failure failure;
} work;

static struct link owners = LIST_INITIALIZER(owners);
static struct timer timer;
static uint64_t survey_due;
static bool (*session_lives)(const char *id);

static void review(struct timer *unused);

void gc_configure(bool (*lives)(const char *session_id)) {
    session_lives = lives;
}

static void plan_review(void) {
    timer_start(&timer, 0, review);
}

void gc_schedule(const char *name, uint64_t time) {
    struct owner *found = NULL;
    LIST_FOR_EACH (struct owner, owner, &owners, link)
        found = equal(owner->name, name) ? owner : found;
    if (!found) {
        found = NEW(struct owner);
        *found = (struct owner){.name = copy_string(name), .due = UINT64_MAX};
        list_append(&owners, &found->link);
    }
    found->due = MIN(found->due, time);
    plan_review();
}

void gc_scan_owners(void) {
    survey_due = 0;
    plan_review();
}

static void note_name(void *names, const char *name, uint64_t size) {
    json_array_append_new(names, json_string(name));
}

static void survey(struct job *job) {
    work.names = json_array();
    work.rewrapped = 0;
    work.result = objects()->list(KEYS_FOLDER, note_name, work.names, &work.failure)
                      ?: shredded_collect(&work.failure);
    for (size_t i = 0; i < json_array_size(work.names); i++) {
        struct failure failure;
        int result = key_rewrap(json_string_value(json_array_get(work.names, i)), &failure);
        work.rewrapped += result > 0;
        if (result < 0 && result != -ENOENT) {
            work.result = result;
            work.failure = failure;
        }
    }
}

static void on_surveyed(struct job *job) {
    AUTO_JSON json_t *names = work.names;
    if (work.result < 0)
        log_warning("the store's keys are not all in order: %s", work.failure.text);
    else if (work.rewrapped > 0)
        log_info("every key is under the current master key, and the others can go");
    for (size_t i = 0; i < json_array_size(names); i++)
        gc_schedule(json_string_value(json_array_get(names, i)), 0);
    survey_due = MIN(survey_due, cautious_now() + (work.result == 0 ? HOUR : RETRY_PERIOD));
    work.is_running = false;
    plan_review();
}

static void sweep(struct job *job) {
    work.result = sweep_run(&work.owner->sweep, work.owner->name, &work.failure);
}

/* A crash, or a store that was down, has left them. */
static void remove_ended_sessions(const struct owner *owner) {
    const char *name;
    json_t *id;
    json_object_foreach (owner->sweep.paused, name, id)
        if (!session_lives(json_string_value(id)))
            store_remove(owner->name, PAUSED_FOLDER, name, NULL, NULL);
}

/* What was stored during the round still counts. */
static void on_swept(struct job *job) {
    struct owner *owner = work.owner;
    struct tenant *tenant = tenant_find(owner->name);
    uint64_t now = cautious_now(), next = owner->sweep.next_expiry;
    if (work.result < 0) {
        log_warning("cannot collect the snapshots of %s: %s", owner->name, work.failure.text);
        next = now + RETRY_PERIOD;
    } else if (*owner->sweep.announcement.text) {
        next = now;
    } else if (tenant) {
        tenant->stored_bytes += owner->sweep.bytes - MIN(work.counted, tenant->stored_bytes);
        index_reconcile(tenant->name, owner->sweep.snapshots);
    }
    owner->due = MIN(owner->due, next);
    owner->rest_until = now + MAX(REST_FACTOR * (MAX(now, work.began) - work.began), REST_MIN);
    json_object_clear(owner->sweep.snapshots);
    remove_ended_sessions(owner);
    work.is_running = false;
    plan_review();
}

static void begin_sweep(struct owner *owner) {
    const struct tenant *tenant = tenant_find(owner->name);
    /* A round that only finishes the last has not looked for anything new. */
    owner->due = *owner->sweep.announcement.text ? cautious_now() : UINT64_MAX;
    work.owner = owner;
    work.began = cautious_now();
    work.counted = tenant ? tenant->stored_bytes : 0;
    index_note_sweep();
    submit_lone_job(&work.job, sweep, on_swept);
}

static void review(struct timer *unused) {
    if (work.is_running)
        return;
    struct owner *first = NULL;
    uint64_t now = cautious_now(), next = survey_due;
    LIST_FOR_EACH (struct owner, owner, &owners, link) {
        uint64_t due = MAX(owner->due, owner->rest_until);
        if (owner->due == UINT64_MAX && owner->rest_until < now) {
            list_remove(&owner->link);
            sweep_free(&owner->sweep);
            free(owner->name);
            free(owner);
        } else if (due < next) {
            first = owner;
            next = due;
        }
    }
    work.is_running = next <= now;
    if (!work.is_running) {
        timer_start(&timer, MIN(next - now, HOUR), review);
    } else if (first) {
        begin_sweep(first);
    } else {
        survey_due = UINT64_MAX;
        submit_lone_job(&work.job, survey, on_surveyed);
    }
}
