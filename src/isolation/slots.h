/* The core's side of the launcher. A slot stands for one uid and one cgroup. */
#pragma once

#include "isolation/sandbox.h"
#include "mayfly/launcher_protocol.h"

enum slot_event {
    SLOT_ANSWERED,
    SLOT_KILLED,
    SLOT_FREED,
};

typedef void slot_callback(void *userdata, enum slot_event event, int error);

/* Starts the launcher, and learns which slots still hold sandboxes. This blocks. */
int slots_open(const char *isolation, const struct isolation_settings *settings,
               struct failure *failure);
/* From here on, the loop ends if the launcher does. */
int slots_start(struct failure *failure);

/* A slot that was in use at start-up stays unclaimed until it is adopted or swept. */
bool slot_is_unclaimed(int slot);
void slot_claim(int slot);
int slot_claim_any(void);

/* -1 if all are in use. */
int slot_take(void);
void slot_release(int slot);

/* Takes `listener`. */
void slot_spawn(const struct launcher_request *request, int listener, slot_callback *callback,
                void *userdata);
void slot_limit_disk(int slot, const struct disk_rate *rate, slot_callback *callback,
                     void *userdata);
/* Calls back twice: SLOT_KILLED, then SLOT_FREED. */
void slot_kill(int slot, slot_callback *callback, void *userdata);
