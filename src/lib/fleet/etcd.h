/* etcd, by its JSON gateway. Keys are given within the fleet's own folder, and values are text.
 * A key that ends in a slash stands for all that begin so. docs/internals/fleet-format.md has the
 * layout. */
#pragma once

#include "lib/fleet/http.h"

/* Every failure is -EHOSTUNREACH, and the call may have taken effect all the same. Never comes from
 * within the call that was given it. */
typedef void etcd_callback(void *userdata, json_t *reply, const struct failure *failure);

/* Takes the request. `method` is a literal, such as "kv/txn". */
void etcd_call(const char *method, json_t *request, etcd_callback *callback, void *userdata);
/* For a stream, to the endpoint that is in use. */
void etcd_prepare(struct http *http, const char *method, const json_t *request, uint64_t timeout);
/* Rises whenever an endpoint is given up. */
unsigned etcd_turn(void);

/* The parts of a transaction. */
json_t *etcd_range(const char *key);
json_t *etcd_get(const char *key);
/* `lease` may be zero. */
json_t *etcd_put(const char *key, const char *value, int64_t lease);
json_t *etcd_delete(const char *key);
/* A revision of zero means that there is no such key. */
json_t *etcd_if_modified_at(const char *key, int64_t revision);
json_t *etcd_if_created_at(const char *key, int64_t revision);
/* Both take the three arrays, each of which may be NULL. */
json_t *etcd_transaction(json_t *conditions, json_t *then, json_t *otherwise);
void etcd_transact(json_t *conditions, json_t *then, json_t *otherwise, etcd_callback *callback,
                   void *userdata);
#define ONE(part) json_pack("[o]", part)
#define TWO(first, second) json_pack("[o, o]", first, second)

/* The gateway writes a number as a string, and leaves out a zero. */
int64_t etcd_number(const json_t *object, const char *name);
int64_t etcd_revision(const json_t *reply);
/* One of a reply's "kvs" as {"key", "value", "created", "modified"}. NULL if its key does not begin
 * with `prefix`, and so was not asked for. */
json_t *etcd_entry(const json_t *kv, const char *prefix);
/* Those that the transaction's part with that index has read, as an array. */
json_t *etcd_entries(const json_t *reply, size_t part, const char *prefix);
