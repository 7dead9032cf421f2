#include "core/fleet/idempotency.h"

#include "core/fleet/membership.h"
#include "core/fleet/peers.h"
#include "core/fleet/seal.h"
#include "core/tenant/tenant.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/settings.h"
#include "lib/text.h"

#define FOLDER "keys/"
/* All keys of such a period share one lease. */
#define LEASE_PERIOD (10 * MINUTE)
#define HOLDER_PATIENCE MINUTE
#define TRIES_MAX 5
#define NAME_DIGITS 32

struct fleet_claim {
    struct link link;
    char *name, *value;  /* in etcd */
    json_t *question;    /* NULL if it only settles */
    int64_t revision;    /* of what it replaces */
    json_t *unless_back; /* a condition, if it takes the key from a lost host */
    unsigned tries;
    key_row_callback *callback;
    void *userdata;
};

static struct link leaseless = LIST_INITIALIZER(leaseless);
static int64_t lease, lease_term;
static uint64_t lease_due;

static void try(struct fleet_claim *claim);

static void finish(struct fleet_claim *claim, json_t *row, const struct failure *failure) {
    claim->callback(claim->userdata, row, failure);
    json_decref(claim->question);
    json_decref(claim->unless_back);
    free(claim->name);
    free(claim->value);
    free(claim);
}

static void on_holder_answered(void *claim, json_t *reply, const struct failure *lost) {
    struct failure failure;
    if (lost)
        fail(&failure, -EHOSTUNREACH, "this Idempotency-Key was first sent elsewhere, and %.400s",
             lost->text);
    if (lost || json_object_get(reply, "row"))
        finish(claim, json_object_get(reply, "row"), lost ? &failure : NULL);
    else
        try(claim);
}

static void on_tried(void *userdata, json_t *reply, const struct failure *failure) {
    struct fleet_claim *claim = userdata;
    lease_due = failure ? 0 : lease_due;
    if (failure || json_get_bool(reply, "succeeded")) {
        finish(claim, NULL, failure);
        return;
    }
    AUTO_JSON json_t *entries = etcd_entries(reply, 0, FOLDER);
    const char *value = json_get_string(json_array_get(entries, 0), "value") ?: "";
    AUTO_JSON json_t *row =
        strlen(value) < MEMBER_NAME_CAPACITY ? NULL : fleet_unseal(claim->name, value);
    const struct member *holder = member_find(value);
    AUTO_FREE char *record = format_string(ROLL_FOLDER "%s", value);
    json_decref(claim->unless_back);
    claim->unless_back = NULL;
    claim->revision = json_get_integer(json_array_get(entries, 0), "modified");
    bool is_anothers = !row && *value && !equal(value, membership_name());
    if (row && (uint64_t)json_get_integer(row, "created") + KEY_LIFETIME > wall_now()) {
        finish(claim, row, NULL);
    } else if (is_anothers && holder && holder->state != MEMBER_LOST) {
        peer_ask(holder, "key", claim->question, HOLDER_PATIENCE, on_holder_answered, claim);
    } else {
        if (is_anothers)
            claim->unless_back = etcd_if_modified_at(record, holder ? holder->revision : 0);
        try(claim);
    }
}

static void on_granted(void *unused, json_t *reply, const struct failure *failure) {
    struct link waiting = LIST_INITIALIZER(waiting);
    list_move_all(&waiting, &leaseless);
    lease = etcd_number(reply, "ID");
    lease_term = membership_term();
    lease_due = failure ? 0 : monotonic_now() + LEASE_PERIOD;
    LIST_FOR_EACH (struct fleet_claim, claim, &waiting, link) {
        list_remove(&claim->link);
        if (failure)
            finish(claim, NULL, failure);
        else
            try(claim);
    }
}

/* Even its own host writes it afresh, so that another that has just found nothing here fails. */
static void try(struct fleet_claim *claim) {
    struct failure failure;
    fail(&failure, -EHOSTUNREACH, "other hosts are busy with this Idempotency-Key");
    if (membership_check(&failure) < 0 || ++claim->tries > TRIES_MAX) {
        finish(claim, NULL, &failure);
    } else if (monotonic_now() >= lease_due || lease_term != membership_term()) {
        if (list_is_empty(&leaseless))
            etcd_call(
                "lease/grant",
                json_pack("{s:I}", "TTL", (json_int_t)((KEY_LIFETIME + LEASE_PERIOD) / SECOND)),
                on_granted, NULL);
        list_append(&leaseless, &claim->link);
    } else {
        json_t *conditions =
            claim->question
                ? TWO(membership_condition(), etcd_if_modified_at(claim->name, claim->revision))
                : NULL;
        json_array_append(conditions, claim->unless_back);
        etcd_transact(conditions, ONE(etcd_put(claim->name, claim->value, lease)),
                      ONE(etcd_get(claim->name)), on_tried, claim);
    }
}

/* By the tenant's number, since a later tenant of that name has none of its keys. */
static struct fleet_claim *new_claim(const char *tenant_name, const char *key,
                                     key_row_callback *callback, void *userdata) {
    const struct tenant *tenant = tenant_find(tenant_name);
    AUTO_FREE char *purpose = format_string("key %ld %s", tenant ? tenant->number : 0, key);
    struct fleet_claim *claim = NEW(struct fleet_claim);
    *claim = (struct fleet_claim){.name = format_string(FOLDER "%.*s", NAME_DIGITS,
                                                        format_digest(fleet_secret(purpose)).text),
                                  .callback = callback,
                                  .userdata = userdata};
    return claim;
}

static void obtain(const char *tenant, const char *key, key_row_callback *callback,
                   void *userdata) {
    struct fleet_claim *claim = new_claim(tenant, key, callback, userdata);
    claim->question = json_pack("{s:s, s:s}", "tenant", tenant, "key", key);
    claim->value = copy_string(membership_name());
    try(claim);
}

void key_settle(json_t *row, query_callback *callback, void *userdata) {
    struct fleet_claim *claim =
        new_claim(json_get_string(row, "tenant"), json_get_string(row, "key"), callback, userdata);
    claim->value = fleet_seal(claim->name, row);
    try(claim);
}

void keys_start(void) {
    idempotency_share(obtain);
}
