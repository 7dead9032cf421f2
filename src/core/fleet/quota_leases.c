#include "core/fleet/quota_leases.h"

#include <sys/param.h>

#include "core/fleet/etcd_batch.h"
#include "core/fleet/membership.h"
#include "core/fleet/peers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/loop.h"
#include "lib/text.h"

#define FOLDER "shares/"
#define SPARE_MAX 16
/* Of what is left of the limit, all hosts together keep no more than this part to spare. */
#define SPARE_PART 2
#define IDLE_LIFETIME (10 * MINUTE)
#define REVIEW_PERIOD SECOND
/* For each host that a recall has asked, the next one waits this long. */
#define RECALL_REST (10 * MILLISECOND)

struct lease_waiter {
    struct link link;
    uint64_t count; /* zero for a recall */
    /* Whether a write, or a recall, has begun since it came. */
    bool is_asked, is_recalled;
    quota_lease_callback *callback;
    void *userdata;
};

struct quota_lease {
    struct link link, waiters;
    struct tenant *tenant;
    struct timer timer;
    uint64_t granted;          /* what this host may hold; never more than etcd has for it */
    uint64_t written, writing; /* what etcd has, and what it is being told */
    uint64_t others, limit;    /* as they were at the last write */
    int64_t revision, term;
    json_t *holders; /* the names of those others */
    bool is_busy, is_recalling;
    bool is_shrinking; /* in the write that is under way, which then reads nothing */
    uint64_t expected; /* creates, since the last review */
    uint64_t last_asked, recall_due, spare_due;
};

static struct link all = LIST_INITIALIZER(all);
static struct timer review_timer;
static int64_t surveyed_term;

static void review(struct timer *timer);

static uint64_t less(uint64_t whole, uint64_t part) {
    return whole - MIN(whole, part);
}

static struct quota_lease *quota_lease_of(struct tenant *tenant) {
    if (tenant->quota_lease)
        return tenant->quota_lease;
    struct quota_lease *quota_lease = tenant->quota_lease = NEW(struct quota_lease);
    *quota_lease = (struct quota_lease){.tenant = tenant_ref(tenant), .holders = json_array()};
    list_init(&quota_lease->waiters);
    list_append(&all, &quota_lease->link);
    return quota_lease;
}

static void drop(struct quota_lease *quota_lease) {
    list_remove(&quota_lease->link);
    timer_stop(&quota_lease->timer);
    quota_lease->tenant->quota_lease = NULL;
    tenant_unref(quota_lease->tenant);
    json_decref(quota_lease->holders);
    free(quota_lease);
}

static bool covers(const struct quota_lease *quota_lease, uint64_t count) {
    return quota_lease->limit <= tenant_max_concurrent(quota_lease->tenant) &&
           membership_is_in_grace() &&
           tenant_sessions(quota_lease->tenant) + count <= quota_lease->granted;
}

static void answer(struct lease_waiter *waiter, const struct failure *failure) {
    list_remove(&waiter->link);
    waiter->callback(waiter->userdata, failure);
    free(waiter);
}

static struct failure cannot_grow(const struct failure *cause) {
    struct failure failure;
    fail(&failure, -EBUSY, "this host's share of the tenant's sessions cannot grow: %.400s",
         cause->text);
    return failure;
}

static void refuse_all(struct quota_lease *quota_lease, const struct failure *cause) {
    const struct failure failure = cannot_grow(cause);
    LIST_FOR_EACH (struct lease_waiter, waiter, &quota_lease->waiters, link)
        answer(waiter, &failure);
}

WAITS static void recall(void *userdata) {
    struct quota_lease *quota_lease = userdata;
    AUTO_JSON json_t *question = json_pack("{s:s}", "tenant", quota_lease->tenant->name);
    LIST_FOR_EACH (struct lease_waiter, waiter, &quota_lease->waiters, link) {
        waiter->is_recalled = true;
        waiter->is_asked = false;
    }
    quota_lease->is_recalling = true;
    AUTO_JSON json_t *answers = peers_ask(quota_lease->holders, PEER_RECALL, question);
    quota_lease->is_recalling = false;
    quota_lease->recall_due = monotonic_now() + json_object_size(answers) * RECALL_REST;
    timer_start(&quota_lease->timer, 0, review);
}

static void sweep_if_lost(const json_t *entry, const char *host, const struct member *member) {
    AUTO_FREE char *record = format_string(ROLL_FOLDER "%s", host);
    const char *key = json_get_string(entry, "key");
    etcd_transact(TWO(etcd_if_modified_at(record, member ? member->revision : 0),
                      etcd_if_modified_at(key, json_get_integer(entry, "modified"))),
                  ONE(etcd_delete(key)), NULL, NULL, NULL);
}

/* A lost host's quota lease counts again if it has been written since, for then the host is back.
 */
static void take_entry(struct quota_lease *quota_lease, const json_t *entry) {
    const char *host = strrchr(json_get_string(entry, "key"), '/') + 1;
    const struct member *member = member_find(host);
    uint64_t count = 0;
    parse_number(json_get_string(entry, "value"), 10, &count);
    if (equal(host, membership_name())) {
        quota_lease->written = count;
        quota_lease->revision = json_get_integer(entry, "modified");
        return;
    }
    bool is_void = member && member->state == MEMBER_LOST &&
                   json_get_integer(entry, "modified") < member->revision;
    if (is_void || !member)
        sweep_if_lost(entry, host, member);
    if (!is_void) {
        quota_lease->others += count;
        json_array_append_new(quota_lease->holders, json_string(host));
    }
}

static void judge_waiters(struct quota_lease *quota_lease) {
    struct failure over;
    fail(&over, -EDQUOT, "the tenant %s is at its limit of %lu sessions in the fleet; delete one",
         quota_lease->tenant->name, quota_lease->limit);
    LIST_FOR_EACH (struct lease_waiter, waiter, &quota_lease->waiters, link) {
        if (waiter->count ? covers(quota_lease, waiter->count) : waiter->is_asked)
            answer(waiter, NULL);
        else if (waiter->is_asked &&
                 (waiter->is_recalled || json_array_size(quota_lease->holders) == 0))
            answer(waiter, &over);
    }
}

static void on_written(void *userdata, json_t *reply, const struct failure *failure) {
    struct quota_lease *quota_lease = userdata;
    quota_lease->is_busy = false;
    if (failure) {
        quota_lease->term = 0;
        refuse_all(quota_lease, failure);
        return;
    }
    if (quota_lease->is_shrinking) {
        if (json_get_bool(reply, "succeeded")) {
            quota_lease->written = quota_lease->writing;
            quota_lease->revision = quota_lease->written ? etcd_revision(reply) : 0;
        } else {
            quota_lease->term = 0;
        }
        timer_start(&quota_lease->timer, 0, review);
        return;
    }
    AUTO_JSON json_t *entries = etcd_entries(reply, json_get_bool(reply, "succeeded"), FOLDER);
    int64_t expected = quota_lease->revision;
    quota_lease->others = quota_lease->written = quota_lease->revision = 0;
    json_array_clear(quota_lease->holders);
    for (size_t i = 0; i < json_array_size(entries); i++)
        take_entry(quota_lease, json_array_get(entries, i));
    if (json_get_bool(reply, "succeeded")) {
        quota_lease->limit = tenant_max_concurrent(quota_lease->tenant);
        quota_lease->granted =
            MIN(quota_lease->writing, MAX(less(quota_lease->limit, quota_lease->others),
                                          tenant_sessions(quota_lease->tenant)));
        judge_waiters(quota_lease);
    } else if (quota_lease->revision == expected) {
        struct failure lost;
        fail(&lost, -EBUSY, "the fleet has found this host lost");
        quota_lease->term = 0;
        refuse_all(quota_lease, &lost);
        return;
    } else {
        quota_lease->term = 0;
    }
    timer_start(&quota_lease->timer, 0, review);
}

/* The condition keeps a write that was given up from landing after a later one. */
static void write_quota_lease(struct quota_lease *quota_lease, uint64_t count, bool is_shrinking) {
    AUTO_FREE char *folder = format_string(FOLDER "%ld/", quota_lease->tenant->number),
                   *key = format_string("%s%s", folder, membership_name()),
                   *value = format_string("%lu", count);
    LIST_FOR_EACH (struct lease_waiter, waiter, &quota_lease->waiters, link)
        waiter->is_asked |= !is_shrinking;
    quota_lease->is_shrinking = is_shrinking;
    quota_lease->granted = MIN(quota_lease->granted, count);
    quota_lease->writing = count;
    quota_lease->term = membership_term();
    quota_lease->is_busy = true;
    json_t *then = ONE(count ? etcd_put(key, value, 0) : etcd_delete(key));
    if (!is_shrinking)
        json_array_append_new(then, etcd_get(folder));
    etcd_transact_in_batch(
        key, TWO(membership_condition(), etcd_if_modified_at(key, quota_lease->revision)), then,
        is_shrinking ? NULL : ONE(etcd_get(folder)), on_written, quota_lease);
}

static uint64_t spare_for(const struct quota_lease *quota_lease, uint64_t needed) {
    uint64_t now = monotonic_now();
    if (now < quota_lease->spare_due || quota_lease->tenant->is_leaving ||
        !quota_lease->last_asked || (needed == 0 && now - quota_lease->last_asked > IDLE_LIFETIME))
        return 0;
    return MIN(less(tenant_max_concurrent(quota_lease->tenant), quota_lease->others + needed) /
                   (SPARE_PART * members_count()),
               SPARE_MAX);
}

/* What is no longer needed is given up only `is_periodic`: a later create may well use it, and all
 * tenants' writes then go in one call. */
static void review_lease(struct quota_lease *quota_lease, bool is_periodic) {
    struct timer *timer = &quota_lease->timer;
    struct failure failure;
    if (quota_lease->is_busy)
        return;
    const uint64_t expected = quota_lease->expected;
    quota_lease->expected = 0;
    if (membership_check(&failure) < 0) {
        refuse_all(quota_lease, &failure);
        return;
    }
    bool is_current = quota_lease->term == membership_term(), is_recalled = false,
         must_recall = false;
    uint64_t held = tenant_sessions(quota_lease->tenant), needed = held;
    LIST_FOR_EACH (struct lease_waiter, waiter, &quota_lease->waiters, link) {
        if (waiter->count && covers(quota_lease, waiter->count)) {
            answer(waiter, NULL);
            timer_start(timer, 0, review);
            return;
        }
        bool was_short = waiter->count && waiter->is_asked && is_current;
        is_recalled |= !waiter->count;
        must_recall |= was_short;
        needed += was_short || quota_lease->is_recalling ? 0 : waiter->count;
    }
    if (expected && !must_recall && !covers(quota_lease, expected))
        needed += expected;
    uint64_t spare = spare_for(quota_lease, needed), now = monotonic_now();
    if (needed > held || is_recalled || !is_current ||
        quota_lease->limit != tenant_max_concurrent(quota_lease->tenant) ||
        quota_lease->granted < held + spare / 2)
        write_quota_lease(quota_lease, needed + spare, false);
    else if (quota_lease->written > held + 2 * spare &&
             (quota_lease->written > quota_lease->granted || is_periodic))
        write_quota_lease(quota_lease, held + spare, true);
    else if (must_recall && !quota_lease->is_recalling && now >= quota_lease->recall_due)
        task_start(recall, quota_lease);
    else if (must_recall && !quota_lease->is_recalling)
        timer_start(timer, quota_lease->recall_due - now, review);
    else if (quota_lease->written == 0 && list_is_empty(&quota_lease->waiters) &&
             !quota_lease->is_recalling && now >= quota_lease->recall_due + REVIEW_PERIOD)
        drop(quota_lease);
}

static void review(struct timer *timer) {
    review_lease(CONTAINER_OF(timer, struct quota_lease, timer), false);
}

static void add_waiter(struct quota_lease *quota_lease, uint64_t count,
                       quota_lease_callback *callback, void *userdata) {
    struct lease_waiter *waiter = NEW(struct lease_waiter);
    *waiter = (struct lease_waiter){.count = count, .callback = callback, .userdata = userdata};
    list_append(&quota_lease->waiters, &waiter->link);
}

void quota_lease_obtain(struct tenant *tenant, uint64_t count, quota_lease_callback *callback,
                        void *userdata) {
    struct quota_lease *quota_lease = quota_lease_of(tenant);
    quota_lease->last_asked = monotonic_now();
    timer_start(&quota_lease->timer, 0, review);
    struct failure cause;
    if (covers(quota_lease, count)) {
        callback(userdata, NULL);
    } else if (etcd_batch_check(&cause) == 0) {
        add_waiter(quota_lease, count, callback, userdata);
    } else {
        const struct failure failure = cannot_grow(&cause);
        callback(userdata, &failure);
    }
}

void quota_lease_expect(struct tenant *tenant) {
    if (!tenant)
        return;
    struct quota_lease *quota_lease = quota_lease_of(tenant);
    quota_lease->last_asked = monotonic_now();
    quota_lease->expected++;
    review_lease(quota_lease, false);
}

void quota_lease_note_release(const struct tenant *tenant) {
    if (tenant->quota_lease)
        timer_start(&tenant->quota_lease->timer, 0, review);
}

void quota_lease_recall(const struct tenant *tenant, quota_lease_callback *callback,
                        void *userdata) {
    struct quota_lease *quota_lease = tenant ? tenant->quota_lease : NULL;
    if (quota_lease)
        quota_lease->spare_due = monotonic_now() + REVIEW_PERIOD;
    if (!quota_lease || (!quota_lease->is_busy && quota_lease->term &&
                         quota_lease->written <= tenant_sessions(tenant))) {
        callback(userdata, NULL);
        return;
    }
    add_waiter(quota_lease, 0, callback, userdata);
    timer_start(&quota_lease->timer, 0, review);
}

void quota_leases_give_up(void) {
    LIST_FOR_EACH (struct quota_lease, quota_lease, &all, link)
        quota_lease->granted = 0;
}

static struct tenant *tenant_with_number(int64_t number) {
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link)
        if (tenant->number == number)
            return tenant;
    return NULL;
}

/* An earlier run may have left quota leases that no session needs. */
static void on_surveyed(void *unused, json_t *reply, const struct failure *failure) {
    AUTO_JSON json_t *entries = etcd_entries(reply, 0, FOLDER);
    surveyed_term = failure ? 0 : surveyed_term;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *key = json_get_string(entry, "key");
        if (!equal(strrchr(key, '/') + 1, membership_name()))
            continue;
        struct tenant *tenant = tenant_with_number(strtoll(key + strlen(FOLDER), NULL, 10));
        if (tenant)
            quota_lease_of(tenant);
        else
            etcd_transact(ONE(etcd_if_modified_at(key, json_get_integer(entry, "modified"))),
                          ONE(etcd_delete(key)), NULL, NULL, NULL);
    }
}

static void review_all(struct timer *unused) {
    bool has_joined = membership_term() != surveyed_term && membership_term();
    timer_start(&review_timer, membership_term() ? REVIEW_PERIOD : REVIEW_PERIOD / 10, review_all);
    if (has_joined) {
        surveyed_term = membership_term();
        etcd_transact(NULL, ONE(etcd_get(FOLDER)), NULL, on_surveyed, NULL);
        LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link)
            if (tenant_sessions(tenant) > 0)
                quota_lease_of(tenant);
    }
    LIST_FOR_EACH (struct quota_lease, quota_lease, &all, link)
        review_lease(quota_lease, true);
}

void quota_leases_start(void) {
    review_all(NULL);
}
