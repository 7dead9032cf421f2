/* What an admin has switched on for the whole host. It stays so through a restart. */
#pragma once

#include "core/db/database.h"

enum host_switch {
    SWITCH_DRAIN,
    SWITCH_EGRESS_CUT,
    SWITCH_COUNT,
};

int switches_load(struct failure *failure);
bool switch_is_on(enum host_switch which);
/* It has changed by the time of the callback, unless that has a failure. */
void switch_set(enum host_switch which, bool on, const char *actor, query_callback *callback,
                void *userdata);
