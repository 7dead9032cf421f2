/* The transactions that creates wait for. While one call to etcd is under way, those that come are
 * gathered into the next. So the busier etcd is, the less each costs it. */
#pragma once

#include "lib/fleet/etcd.h"

/* Fails with -EHOSTUNREACH while etcd is so far behind that more work would only pile up. */
int etcd_batch_check(struct failure *failure);

/* As etcd_transact, for one that writes `key` and no other. Its conditions are judged before any
 * transaction of its batch has run. */
void etcd_transact_in_batch(const char *key, json_t *conditions, json_t *then, json_t *otherwise,
                            etcd_callback *callback, void *userdata);
