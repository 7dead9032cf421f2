/* Sessions that go to the store because memory is short. Any request to its guest resumes one, as
 * it does any paused session; those that had work under way are also resumed once there is room. */
#pragma once

#include <stdbool.h>

#include "core/sandbox/headroom.h"
#include "core/session/session.h"

bool eviction_is_possible(const struct session *session);
/* Others that are idle are made to give way to one that `was_busy`. */
void eviction_begin(struct session *session, bool was_busy);
/* It was busy, and is paused, but could not be stored. */
bool eviction_has_stranded(const struct session *session);

size_t evictions_under_way(void);
uint64_t eviction_bytes_under_way(void);
/* By the busy one that has waited longest. */
uint64_t eviction_bytes_wanted(void);
/* One at a time, and only if it fits. */
void eviction_resume_next(const struct headroom *room);
