/* Idempotency keys, across the fleet. etcd only says which host has a key, which takes one small
 * write, and that host says what came of it. If it has nothing, or is lost and its sessions with
 * it, the key can be taken over. */
#pragma once

#include "core/db/idempotency.h"

void keys_start(void);
/* Puts a key's whole row into etcd, for a session that can outlive this host. */
WAITS int key_settle(const json_t *row, struct failure *failure);
