/* Tenants' webhooks. Each is an object with a "url", the "secret" that signs its messages, when it
 * was "created", and perhaps the "types" of events that it takes. In memory it also has how far
 * this host's audit is "delivered". */
#pragma once

#include "core/tenant/tenant.h"

#define TENANT_WEBHOOKS_MAX 10

extern const struct shared_table webhooks_table;

/* `changed` hears of each that is put or deleted from then on. */
int webhooks_load(void (*changed)(struct tenant *tenant, const char *name),
                  struct failure *failure);
void webhook_note_delivered(const struct tenant *tenant, const char *name, int64_t number);

/* Both are audited, with the `host` alone, since the rest of a URL may be a credential. */
void webhook_put(const struct tenant *tenant, const char *name, json_t *webhook, const char *host,
                 const char *actor, query_callback *callback, void *userdata);
void webhook_delete(const struct tenant *tenant, const char *name, const char *actor,
                    query_callback *callback, void *userdata);
