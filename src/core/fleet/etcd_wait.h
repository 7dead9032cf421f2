/* The calls of lib/fleet/etcd.h, for a task. A task that is cancelled still gets the reply, since
 * it must learn what etcd has done. */
#pragma once

#include "lib/fleet/etcd.h"
#include "lib/task.h"

/* These two return the reply, or NULL after a failure. */
WAITS json_t *etcd_await_call(const char *method, json_t *request, struct failure *failure);
WAITS json_t *etcd_await_transaction(json_t *conditions, json_t *then, json_t *otherwise,
                                     struct failure *failure);

/* Returns the new lease, or a negative errno. */
WAITS int64_t etcd_await_lease(uint64_t seconds, struct failure *failure);
