/* In a fleet, parcels travel through the store. The host that makes one ships its SquashFS file,
 * and every other stages it as soon as it hears of it. Without a fleet, none of this does anything.
 */
#pragma once

#include "core/sandbox/sandbox.h"

#define CARGO_OWNER "_parcels"

/* `staged` hears of each parcel that has arrived. */
void cargo_start(void (*staged)(uint64_t id));

/* `digest` is an image's, and NULL for a volume. May call back at once. */
void cargo_ship(uint64_t id, const char *digest, control_callback *callback, void *userdata);
/* For a parcel that is on record as whole: stages it, or ships it if the store lacks it. Returns
 * whether it is here. */
bool cargo_expect(uint64_t id, const char *digest);
/* Fails with -EAGAIN, and stages them, unless the image and the volumes in a session's settings are
 * here. */
int cargo_require(const json_t *settings, struct failure *failure);
/* Of those that are yet to arrive. */
size_t cargo_count(void);

/* The ids of all in the store, as an array of strings; or NULL. */
void cargo_list(void (*callback)(json_t *ids));
void cargo_remove(const char *id);
