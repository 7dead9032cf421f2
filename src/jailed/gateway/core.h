/* The gateway's connection to the core, which decides and audits. A new one replaces the old, which
 * is how the next daemon adopts a gateway. With none, every question is refused. */
#pragma once

#include "lib/packet.h"

#define CORE_IS_AWAY "the daemon is not running, so nothing can be allowed"

/* `reply` is NULL if there is no core. The callee takes `socket`, which may be -1. */
typedef void core_callback(void *userdata, const json_t *reply, int socket);

struct core_handlers {
    /* The callee takes `fd`, which may be -1. Returns the reply, or NULL. */
    json_t *(*order)(const json_t *order, int fd);
    void (*lost)(void);
};

void core_listen(int listener, const struct core_handlers *handlers);
/* Both take the reference. The first may call back at once. */
void core_ask(json_t *question, core_callback *callback, void *userdata);
bool core_tell(json_t *report);
/* Whether it has yet to take earlier packets. */
bool core_is_behind(void);
