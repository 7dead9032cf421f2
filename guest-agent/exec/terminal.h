/* Pseudo-terminals. A size has "rows" and "cols".
 *
 * Older releases of gVisor raise no signal for Ctrl-C or for a resize, and tell only a member of a
 * terminal's session which group is in the foreground. So under gVisor each terminal has a
 * signaller: a process in its session that raises the signals which the agent asks for. */
#pragma once

#include "base/account.h"
#include "base/json.h"

struct terminal {
    int master; /* closing the last copy of it hangs up */
    int signaller, signallers_end;
};

#define NO_TERMINAL ((struct terminal){-1, -1, -1})

/* The master does not block, and the slave is the user's. Close it even if this fails. */
int terminal_open(struct terminal *terminal, const json_t *size, const struct account *account,
                  int *ret_slave);
/* In the child, which leads a session and has the slave as its standard input. */
int terminal_take(const struct terminal *terminal);
void terminal_close(struct terminal *terminal);

int terminal_resize(const struct terminal *terminal, const json_t *size);
/* Queues keys for it, but for those that its signaller acts on. */
void terminal_type(const struct terminal *terminal, struct buffer *queue, const char *keys,
                   size_t count);
