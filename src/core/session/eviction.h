/* Sessions that go to the store because memory is short. Any request to its guest wakes one, as it
 * does any paused session; those that had work under way are also woken once there is room. */
#pragma once

#include "core/session/session.h"

bool shelf_can_take(const struct session *session);
/* Others that are idle are made to give way to one that `was_busy`. */
void shelf_put(struct session *session, bool was_busy);
/* It was busy, and is paused, but could not be stored. */
bool shelf_has_stranded(const struct session *session);

size_t shelf_storing_count(void);
uint64_t shelf_bytes_on_their_way(void);
/* By the busy one that has waited longest. */
uint64_t shelf_bytes_wanted(void);
/* One at a time, and only if it fits. */
void shelf_wake_next(const struct headroom *room);
