/* In a fleet, artifacts travel through the store. The host that makes one uploads its packed
 * file, and every other stages it as soon as it hears of it. Without a fleet, none of this does
 * anything.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "lib/task.h"

#define ARTIFACTS_OWNER "_parcels"

/* `staged` hears of each artifact that has arrived. */
void replication_start(void (*staged)(uint64_t id));

/* `digest` is an image's, and NULL for a volume. */
WAITS int replication_upload(uint64_t id, const char *digest, struct failure *failure);
/* For an artifact that is on record as whole: stages it, or uploads it if the store lacks it.
 * Returns whether it is here. */
bool replication_expect(uint64_t id, const char *digest);
/* If it is not, it is staged. */
bool replication_is_at_hand(uint64_t id);
/* Fails with -EAGAIN, and stages them, unless the image and the volumes in a session's settings are
 * here. */
int replication_require(const json_t *settings, struct failure *failure);
/* Waits a while for those volumes, since one that is written comes only when it is needed. */
WAITS void replication_await_volumes(const json_t *settings);
/* Of those that are yet to arrive. */
size_t replication_count(void);

/* The ids of all in the store, as an array of strings; or NULL. */
WAITS json_t *replication_list(void);
void replication_remove(const char *id);
