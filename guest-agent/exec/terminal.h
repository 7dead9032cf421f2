/* Pseudo-terminals. A size has "rows" and "cols". */
#pragma once

#include "lib/account.h"
#include "lib/json.h"

struct terminal {
    int master; /* closing the last copy of it hangs up */
};

#define NO_TERMINAL ((struct terminal){-1})

/* The master does not block, and the slave is the user's. Close it even if this fails. */
int terminal_open(struct terminal *terminal, const json_t *size, const struct account *account,
                  int *ret_slave);
/* In the child, which leads a session and has the slave as its standard input. */
int terminal_take(void);
void terminal_close(struct terminal *terminal);

int terminal_resize(const struct terminal *terminal, const json_t *size);
