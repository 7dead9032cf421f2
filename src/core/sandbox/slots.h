/* The core's side of the launcher. A slot stands for one uid and one cgroup. */
#pragma once

#include "core/sandbox/settings.h"
#include "lib/wait.h"
#include "mayfly/launcher_protocol.h"

/* The callee takes `fd`, which is -1 unless the request says otherwise. */
typedef void launcher_callback(void *userdata, int error, int fd);

/* Starts the launcher, and learns which slots still hold sandboxes. This blocks. */
int slots_open(const char *backend, const struct isolation_settings *settings,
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

/* Takes `listener`, which may be -1. Requests are answered in order. `callback` may be NULL. */
void launcher_ask(const struct launcher_request *request, int listener, launcher_callback *callback,
                  void *userdata);
/* `trouble` begins the text of a failure. `ret_fd`, unless it is NULL, is set in any case. */
WAITS int launcher_ask_and_wait(const struct launcher_request *request, int fd, int *ret_fd,
                                const char *trouble, struct failure *failure);
/* `freed` is set later, once the slot's cgroup is gone. */
WAITS int slot_kill(int slot, struct future *freed);
