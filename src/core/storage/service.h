/* The core's connection to mayfly-storage. Each call has a connection of its own. One that cannot
 * be made fails with -EHOSTUNREACH, as a store that does not work. */
#pragma once

#include <jansson.h>

#include "core/storage/settings.h"
#include "lib/message.h"
#include "lib/task.h"
#include "mayfly/storage_protocol.h"

/* As root, in the state folder: starts the service, which reads its keys and then becomes that
 * user. This blocks. */
int storage_open(const struct store_settings *settings, uid_t uid, gid_t gid,
                 struct failure *failure);
/* In place of that: only has it check the settings, and the files that they name. */
int storage_check(const struct store_settings *settings, struct failure *failure);
/* From here on, the loop ends if the service does. */
int storage_start(struct failure *failure);

const struct store_settings *store_settings(void);
struct storage_counters *storage_counters(void);
/* Tells this daemon from the others that share the store, and lasts across its restarts. */
const char *storage_user(void);

/* The two halves of a reload. The first gives a connection, on which the keys wait. */
WAITS int storage_read_keys(const struct store_settings *settings, int *ret_connection,
                            struct failure *failure);
WAITS void storage_adopt_keys(int connection);

/* Sends a request and waits for its reply. Takes `request`. With a negative `*connection`, it opens
 * one. `connection`, `files` and `ret_reply` may be NULL. */
WAITS int storage_call(int *connection, json_t *request, const struct message_fds *files,
                       json_t **ret_reply, struct failure *failure);
/* For a request that has several replies. */
WAITS int storage_next_reply(int connection, json_t **ret_reply, struct failure *failure);
