/* What all hosts of a fleet have alike. One host alone changes it in its database. In a fleet, a
 * change goes by way of core/fleet/catalog.c, which applies it on every host. */
#pragma once

#include "core/db/audit.h"

struct shared_table {
    const char *name;
    /* Makes the database have that row, or with NULL none. It may be called again with the same. */
    void (*apply)(struct transaction *transaction, const char *key, const json_t *row);
    /* At start-up: this host's rows by their keys, for bootstrapping a fleet. */
    json_t *(*export)(void);
    /* Whether a host that joins should replace the fleet's row, which may be NULL, with its own.
     * Without this, a host that has rows cannot join. */
    bool (*is_news)(const json_t *own, const json_t *shared);
    bool is_per_tenant; /* a key is TENANT_NUMBER/NAME */
};

struct shared_change {
    const struct shared_table *table;
    const char *key;
    json_t *row;          /* or NULL; the reference is taken */
    int64_t ended_tenant; /* whose rows in all tables go too */
    /* In a fleet, it fails with -EAGAIN if the row has changed since this host saw it. The host
     * then has the new row. */
    bool is_swap;
};

/* The first takes the transaction, and commits it last. A list ends with a change without a table.
 */
struct sharing {
    void (*put)(const struct shared_change *changes, struct transaction *record,
                query_callback *callback, void *userdata);
    WAITS void (*tell)(const struct shared_change *change);
    json_t *(*get)(const struct shared_table *table, const char *key);
    const char *zone;
};

void shared_configure(const struct sharing *sharing);
bool shared_is_on(void);
const char *shared_zone(void);
/* A new reference to the fleet's row, or NULL. */
json_t *shared_get(const struct shared_table *table, const char *key);
/* In a fleet, a number for a new row that rises with time. Otherwise null, for the database's next.
 */
json_t *shared_number(void);

/* Audited, if the entry has a kind. Every host that answers has it by the callback. Fails with
 * -EHOSTUNREACH if the fleet cannot be reached. */
void shared_put(const struct shared_change *changes, struct audit_entry entry,
                query_callback *callback, void *userdata);
#define CHANGES(...) ((const struct shared_change[]){__VA_ARGS__, {0}})

/* For what this host has done already, and the others would find in the store by themselves. It
 * cannot fail. */
WAITS void shared_tell(const struct shared_change *change);

/* For tables that are per tenant: a key to free, and a key's parts as [number, name]. */
char *shared_key(int64_t tenant, const char *name);
json_t *shared_key_parts(const char *key);
/* For is_news. */
bool shared_is_never_news(const json_t *own, const json_t *shared);
