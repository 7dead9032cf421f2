/* The core's side of the launcher. A slot stands for one uid and one cgroup. */
#pragma once

#include "core/sandbox/sandbox.h"
#include "mayfly/launcher_protocol.h"

/* The callee takes `fd`, which is -1 unless the request says otherwise. */
typedef void launcher_callback(void *userdata, int error, int fd);

/* Starts the launcher, and learns which slots still hold sandboxes. This blocks. */
int slots_open(const char *isolation, const struct isolation_settings *settings,
               struct failure *failure);
/* From here on, the loop ends if the launcher does. */
int slots_start(struct failure *failure);
/* Once for each. */
int service_take_socket(enum service service);

/* A slot that was in use at start-up stays unclaimed until it is adopted or swept. */
bool slot_is_unclaimed(int slot);
void slot_claim(int slot);
int slot_claim_any(void);

/* -1 if all are in use. */
int slot_take(void);
void slot_release(int slot);

/* Takes `listener`, which may be -1. Requests are answered in order. */
void launcher_ask(const struct launcher_request *request, int listener, launcher_callback *callback,
                  void *userdata);
/* `freed` follows `killed`, once the slot's cgroup is gone. */
void slot_kill(int slot, launcher_callback *killed, void (*freed)(void *userdata), void *userdata);
