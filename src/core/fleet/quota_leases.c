#include "core/fleet/quota_leases.h"

#include "core/fleet/membership.h"
#include "core/fleet/peers.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/loop.h"
#include "lib/text.h"
#include <sys/param.h>

#define FOLDER "shares/"
#define SPARE_MAX 16
/* Of what is left of the limit, all hosts together keep no more than this part to spare. */
#define SPARE_PART 4
#define IDLE_LIFETIME (10 * MINUTE)
#define REVIEW_PERIOD SECOND
/* For each host that a recall has asked, the next one waits this long. */
#define RECALL_REST (10 * MILLISECOND)

struct wish {
    struct link link;
    uint64_t count; /* zero for a recall */
    /* Whether a write, or a recall, has begun since it came. */
    bool is_asked, is_recalled;
    share_callback *callback;
    void *userdata;
};

struct share {
    struct link link, wishes;
    struct tenant *tenant;
    struct timer timer;
    uint64_t granted;          /* what this host may hold; never more than etcd has for it */
    uint64_t written, writing; /* what etcd has, and what it is being told */
    uint64_t others, limit;    /* as they were at the last write */
    int64_t revision, term;
    json_t *holders; /* the names of those others */
    bool is_busy, is_recalling;
    uint64_t last_wish, recall_due, spare_due;
};

static struct link all = LIST_INITIALIZER(all);
static struct timer review_timer;
static int64_t surveyed_term;

static void review(struct timer *timer);

static uint64_t less(uint64_t whole, uint64_t part) {
    return whole - MIN(whole, part);
}

static struct share *share_of(struct tenant *tenant) {
    if (tenant->share)
        return tenant->share;
    struct share *share = tenant->share = NEW(struct share);
    *share = (struct share){.tenant = tenant_ref(tenant), .holders = json_array()};
    list_init(&share->wishes);
    list_append(&all, &share->link);
    return share;
}

static void drop(struct share *share) {
    list_remove(&share->link);
    timer_stop(&share->timer);
    share->tenant->share = NULL;
    tenant_unref(share->tenant);
    json_decref(share->holders);
    free(share);
}

static bool covers(const struct share *share, uint64_t count) {
    return share->limit <= tenant_max_concurrent(share->tenant) && membership_is_in_grace() &&
           tenant_sessions(share->tenant) + count <= share->granted;
}

static void answer(struct wish *wish, const struct failure *failure) {
    list_remove(&wish->link);
    wish->callback(wish->userdata, failure);
    free(wish);
}

static void refuse_all(struct share *share, const struct failure *cause) {
    struct failure failure;
    fail(&failure, -EBUSY, "this host's share of the tenant's sessions cannot grow: %.400s",
         cause->text);
    LIST_FOR_EACH (struct wish, wish, &share->wishes, link)
        answer(wish, &failure);
}

static void on_recalled(void *userdata, json_t *answers) {
    struct share *share = userdata;
    share->is_recalling = false;
    share->recall_due = monotonic_now() + json_object_size(answers) * RECALL_REST;
    timer_start(&share->timer, 0, review);
}

static void recall(struct share *share) {
    AUTO_JSON json_t *question = json_pack("{s:s}", "tenant", share->tenant->name);
    LIST_FOR_EACH (struct wish, wish, &share->wishes, link) {
        wish->is_recalled = true;
        wish->is_asked = false;
    }
    share->is_recalling = true;
    peers_ask(share->holders, "recall", question, on_recalled, share);
}

static void sweep_if_lost(const json_t *entry, const char *host, const struct member *member) {
    AUTO_FREE char *record = format_string(ROLL_FOLDER "%s", host);
    const char *key = json_get_string(entry, "key");
    etcd_transact(TWO(etcd_if_modified_at(record, member ? member->revision : 0),
                      etcd_if_modified_at(key, json_get_integer(entry, "modified"))),
                  ONE(etcd_delete(key)), NULL, NULL, NULL);
}

/* A lost host's share counts again if it has been written since, for then the host is back. */
static void take_entry(struct share *share, const json_t *entry) {
    const char *host = strrchr(json_get_string(entry, "key"), '/') + 1;
    const struct member *member = member_find(host);
    uint64_t count = 0;
    parse_number(json_get_string(entry, "value"), 10, &count);
    if (equal(host, membership_name())) {
        share->written = count;
        share->revision = json_get_integer(entry, "modified");
        return;
    }
    bool is_void = member && member->state == MEMBER_LOST &&
                   json_get_integer(entry, "modified") < member->revision;
    if (is_void || !member)
        sweep_if_lost(entry, host, member);
    if (!is_void) {
        share->others += count;
        json_array_append_new(share->holders, json_string(host));
    }
}

static void judge_wishes(struct share *share) {
    struct failure over;
    fail(&over, -EDQUOT, "the tenant %s is at its limit of %lu sessions in the fleet; delete one",
         share->tenant->name, share->limit);
    LIST_FOR_EACH (struct wish, wish, &share->wishes, link) {
        if (wish->count ? covers(share, wish->count) : wish->is_asked)
            answer(wish, NULL);
        else if (wish->is_asked && (wish->is_recalled || json_array_size(share->holders) == 0))
            answer(wish, &over);
    }
}

static void on_written(void *userdata, json_t *reply, const struct failure *failure) {
    struct share *share = userdata;
    share->is_busy = false;
    if (failure) {
        share->term = 0;
        refuse_all(share, failure);
        return;
    }
    AUTO_JSON json_t *entries = etcd_entries(reply, json_get_bool(reply, "succeeded"), FOLDER);
    int64_t expected = share->revision;
    share->others = share->written = share->revision = 0;
    json_array_clear(share->holders);
    for (size_t i = 0; i < json_array_size(entries); i++)
        take_entry(share, json_array_get(entries, i));
    if (json_get_bool(reply, "succeeded")) {
        share->limit = tenant_max_concurrent(share->tenant);
        share->granted = MIN(
            share->writing, MAX(less(share->limit, share->others), tenant_sessions(share->tenant)));
        judge_wishes(share);
    } else if (share->revision == expected) {
        struct failure lost;
        fail(&lost, -EBUSY, "the fleet has found this host lost");
        share->term = 0;
        refuse_all(share, &lost);
        return;
    } else {
        share->term = 0;
    }
    timer_start(&share->timer, 0, review);
}

/* The condition keeps a write that was given up from landing after a later one. */
static void write_share(struct share *share, uint64_t count) {
    AUTO_FREE char *folder = format_string(FOLDER "%ld/", share->tenant->number),
                   *key = format_string("%s%s", folder, membership_name()),
                   *value = format_string("%lu", count);
    LIST_FOR_EACH (struct wish, wish, &share->wishes, link)
        wish->is_asked = true;
    share->granted = MIN(share->granted, count);
    share->writing = count;
    share->term = membership_term();
    share->is_busy = true;
    etcd_transact(TWO(membership_condition(), etcd_if_modified_at(key, share->revision)),
                  TWO(count ? etcd_put(key, value, 0) : etcd_delete(key), etcd_get(folder)),
                  ONE(etcd_get(folder)), on_written, share);
}

static uint64_t spare_for(const struct share *share, uint64_t needed) {
    uint64_t now = monotonic_now();
    if (now < share->spare_due || share->tenant->is_leaving || !share->last_wish ||
        (needed == 0 && now - share->last_wish > IDLE_LIFETIME))
        return 0;
    return MIN(less(tenant_max_concurrent(share->tenant), share->others + needed) /
                   (SPARE_PART * members_count()),
               SPARE_MAX);
}

static void review(struct timer *timer) {
    struct share *share = CONTAINER_OF(timer, struct share, timer);
    struct failure failure;
    if (share->is_busy)
        return;
    if (membership_check(&failure) < 0) {
        refuse_all(share, &failure);
        return;
    }
    bool is_current = share->term == membership_term(), is_recalled = false, must_recall = false;
    uint64_t held = tenant_sessions(share->tenant), needed = held;
    LIST_FOR_EACH (struct wish, wish, &share->wishes, link) {
        if (wish->count && covers(share, wish->count)) {
            answer(wish, NULL);
            timer_start(timer, 0, review);
            return;
        }
        bool was_short = wish->count && wish->is_asked && is_current;
        is_recalled |= !wish->count;
        must_recall |= was_short;
        needed += was_short || share->is_recalling ? 0 : wish->count;
    }
    uint64_t spare = spare_for(share, needed), now = monotonic_now();
    if (needed > held || is_recalled || !is_current ||
        share->limit != tenant_max_concurrent(share->tenant) || share->written > held + 2 * spare ||
        share->granted < held + spare / 2)
        write_share(share, needed + spare);
    else if (must_recall && !share->is_recalling && now >= share->recall_due)
        recall(share);
    else if (must_recall && !share->is_recalling)
        timer_start(timer, share->recall_due - now, review);
    else if (share->written == 0 && list_is_empty(&share->wishes) && !share->is_recalling &&
             now >= share->recall_due + REVIEW_PERIOD)
        drop(share);
}

static void add_wish(struct share *share, uint64_t count, share_callback *callback,
                     void *userdata) {
    struct wish *wish = NEW(struct wish);
    *wish = (struct wish){.count = count, .callback = callback, .userdata = userdata};
    list_append(&share->wishes, &wish->link);
}

void share_obtain(struct tenant *tenant, uint64_t count, share_callback *callback, void *userdata) {
    struct share *share = share_of(tenant);
    share->last_wish = monotonic_now();
    timer_start(&share->timer, 0, review);
    if (covers(share, count))
        callback(userdata, NULL);
    else
        add_wish(share, count, callback, userdata);
}

void share_note_release(const struct tenant *tenant) {
    if (tenant->share)
        timer_start(&tenant->share->timer, 0, review);
}

void share_recall(const struct tenant *tenant, share_callback *callback, void *userdata) {
    struct share *share = tenant ? tenant->share : NULL;
    if (share)
        share->spare_due = monotonic_now() + REVIEW_PERIOD;
    if (!share || (!share->is_busy && share->term && share->written <= tenant_sessions(tenant))) {
        callback(userdata, NULL);
        return;
    }
    add_wish(share, 0, callback, userdata);
    timer_start(&share->timer, 0, review);
}

void shares_give_up(void) {
    LIST_FOR_EACH (struct share, share, &all, link)
        share->granted = 0;
}

static struct tenant *tenant_with_number(int64_t number) {
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link)
        if (tenant->number == number)
            return tenant;
    return NULL;
}

/* An earlier run may have left shares that no session needs. */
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
            share_of(tenant);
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
                share_of(tenant);
    }
    LIST_FOR_EACH (struct share, share, &all, link)
        review(&share->timer);
}

void shares_start(void) {
    review_all(NULL);
}
