#include "core/fleet/idempotency.h"

#include "core/fleet/etcd_batch.h"
#include "core/fleet/etcd_wait.h"
#include "core/fleet/membership.h"
#include "core/fleet/peers.h"
#include "core/fleet/quota_leases.h"
#include "core/fleet/seal.h"
#include "core/tenant/tenant.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/settings.h"
#include "lib/text.h"
#include "lib/wait.h"

#define FOLDER "keys/"
/* All keys of such a period share one lease. */
#define LEASE_PERIOD (10 * MINUTE)
#define HOLDER_PATIENCE MINUTE
#define TRIES_MAX 5
#define NAME_DIGITS 32

static int64_t lease;
static uint64_t lease_due;

WAITS static int require_lease(struct failure *failure) {
    static struct semaphore granting;
    static int64_t term;
    static unsigned attempts;
    static struct failure latest;
    if (monotonic_now() < lease_due && term == membership_term())
        return 0;
    /* Those that have waited for an attempt share its outcome. */
    unsigned seen = attempts;
    semaphore_take(&granting, 1);
    if (seen == attempts) {
        lease = etcd_await_lease((KEY_LIFETIME + LEASE_PERIOD) / SECOND, &latest);
        lease_due = lease < 0 ? 0 : monotonic_now() + LEASE_PERIOD;
        term = membership_term();
        attempts++;
    }
    semaphore_give(&granting);
    return lease < 0 ? fail(failure, latest.error, "%s", latest.text) : 0;
}

/* Takes the conditions. Returns etcd's reply, which has the present entry if they fail; or NULL. */
WAITS static json_t *claim(const char *name, json_t *conditions, struct failure *failure) {
    struct future answered = {0};
    json_t *reply = NULL;
    etcd_transact_in_batch(name, conditions, ONE(etcd_put(name, membership_name(), lease)),
                           ONE(etcd_get(name)), future_set_json, &answered);
    future_take(&answered, &reply, failure);
    lease_due = reply ? lease_due : 0;
    return reply;
}

/* By the tenant's number, since a later tenant of that name has none of its keys. */
static char *name_in_etcd(const char *tenant_name, const char *key) {
    const struct tenant *tenant = tenant_find(tenant_name);
    AUTO_FREE char *purpose = format_string("key %ld %s", tenant ? tenant->number : 0, key);
    return format_string(FOLDER "%.*s", NAME_DIGITS, format_digest(fleet_secret(purpose)).text);
}

/* Even the host that has the key writes it afresh, so that another that has just found nothing
 * here fails. */
WAITS static int obtain(const char *tenant, const char *key, json_t **ret_row,
                        struct failure *failure) {
    AUTO_FREE char *name = name_in_etcd(tenant, key);
    AUTO_JSON json_t *question = json_pack("{s:s, s:s}", "tenant", tenant, "key", key),
                     *unless_back = NULL;
    int64_t revision = 0;
    if (etcd_batch_check(failure) < 0)
        return failure->error;
    /* Nearly all requests that share a key make sessions. */
    quota_lease_expect(tenant_find(tenant));
    for (unsigned tries = 0; tries < TRIES_MAX; tries++) {
        if (membership_check(failure) < 0 || require_lease(failure) < 0)
            return failure->error;
        json_t *conditions = TWO(membership_condition(), etcd_if_modified_at(name, revision));
        json_array_append_new(conditions, unless_back);
        unless_back = NULL;
        AUTO_JSON json_t *reply = claim(name, conditions, failure);
        if (!reply || json_get_bool(reply, "succeeded"))
            return reply ? 0 : failure->error;

        /* The entry is a whole row, or the name of the host that has the key. */
        AUTO_JSON json_t *entries = etcd_entries(reply, 0, FOLDER), *answer = NULL;
        const char *value = json_get_string(json_array_get(entries, 0), "value") ?: "";
        AUTO_JSON json_t *row =
            strlen(value) < MEMBER_NAME_CAPACITY ? NULL : fleet_unseal(name, value);
        const struct member *holder = member_find(value);
        revision = json_get_integer(json_array_get(entries, 0), "modified");
        if (row && (uint64_t)json_get_integer(row, "created") + KEY_LIFETIME > wall_now()) {
            *ret_row = json_incref(row);
            return 0;
        }
        if (row || !*value || equal(value, membership_name()))
            continue;
        if (!holder || holder->state == MEMBER_LOST) {
            AUTO_FREE char *record = format_string(ROLL_FOLDER "%s", value);
            unless_back = etcd_if_modified_at(record, holder ? holder->revision : 0);
            continue;
        }
        struct failure lost;
        if (AWAIT(&answer, &lost, peer_ask, holder, PEER_KEY, question, HOLDER_PATIENCE) < 0)
            return fail(failure, -EHOSTUNREACH,
                        "this Idempotency-Key was first sent elsewhere, and %.400s", lost.text);
        if ((*ret_row = json_incref(json_object_get(answer, "row"))))
            return 0;
    }
    return fail(failure, -EHOSTUNREACH, "other hosts are busy with this Idempotency-Key");
}

int key_settle(const json_t *row, struct failure *failure) {
    AUTO_FREE char *name =
                       name_in_etcd(json_get_string(row, "tenant"), json_get_string(row, "key")),
                   *sealed = fleet_seal(name, row);
    if (membership_check(failure) < 0 || require_lease(failure) < 0)
        return failure->error;
    /* In no batch, since a few rows together could pass etcd's limit on a request. */
    AUTO_JSON json_t *reply =
        etcd_await_transaction(NULL, ONE(etcd_put(name, sealed, lease)), NULL, failure);
    lease_due = reply ? lease_due : 0;
    return reply ? task_check(failure) : failure->error;
}

void keys_start(void) {
    idempotency_share(obtain);
}
