/* All that sessions know of a fleet. core/fleet fills it in. */
#pragma once

#include <stdbool.h>

#include "lib/failure.h"

struct session;
struct tenant;

struct fleet_interface {
    /* Fails with -EBUSY unless this host may start sessions. */
    int (*check)(struct failure *failure);
    /* Calls back, perhaps at once, when the tenant may have that many more sessions in the whole
     * fleet. The callback must take them before it returns. */
    void (*lease_quota)(struct tenant *tenant, uint64_t count,
                        void (*callback)(void *userdata, const struct failure *failure),
                        void *userdata);
    void (*note_release)(const struct tenant *tenant);

    /* These two wait, within an operation. The first tells the fleet where the session resides. The
     * second fails with -EAGAIN unless it is certain that no other host has it. */
    int (*publish)(struct session *session, struct failure *failure);
    int (*unpark)(struct session *session, struct failure *failure);
    void (*note_end)(const char *id, const char *reason);
    bool (*lives_anywhere)(const char *id); /* or may, for all that this host knows */
};

/* NULL on a host that is in none. */
extern const struct fleet_interface *fleet;
