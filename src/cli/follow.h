/* Standing in for a program in a session: its input, output, signals, terminal and exit code. */
#pragma once

#include "cli/client.h"

struct following {
    json_t *session; /* the body of a create, for one to delete afterwards; or else: */
    const char *session_id;
    json_t *exec;              /* with a "pty", this terminal is lent to it */
    bool wants_json;           /* one object at the end, in place of its output */
    bool has_usual_timeout;    /* which a policy may lower */
    const char *charts_folder; /* or NULL */
};

/* Exits as the program did. */
_Noreturn void follow(struct client *client, const struct following *following);

/* The rows and columns of this terminal, or usual ones. */
json_t *terminal_size(void);
