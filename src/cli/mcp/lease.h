/* The session behind one conversation. It is made at the first need. Any thread may call these.
 *
 * On standard input there is one for the server's life. It is kept alive while the server runs, so
 * that it ends soon after a server that was killed. Over HTTP there is one for each call, which
 * finds its session by a label, so that the server remembers nothing. */
#pragma once

#include <pthread.h>

#include "cli/client.h"

#define HANDLE_CHARS 24

/* It starts zeroed, but for `wanted` and perhaps one of the next two. */
struct lease {
    const json_t *wanted; /* the body of a create */
    const char *borrowed; /* a session that is never replaced or deleted */
    bool is_per_call;

    pthread_mutex_t lock;
    char handle[HANDLE_CHARS + 1]; /* the label's value, for one that is per call */
    char *id;
    bool is_renewing;
    _Atomic unsigned timeout_s;
};

/* For one that is per call: takes up the session of that handle, if it lives. NULL makes a handle.
 */
int lease_find(struct lease *lease, struct client *client, const char *handle,
               struct failure *failure);
/* An id to free, or NULL. `ret_was_lost` tells the first caller after the session ended by itself.
 */
char *lease_take(struct lease *lease, struct client *client, bool *ret_was_lost,
                 struct failure *failure);
/* The present session stays if the new one cannot start. */
int lease_restore(struct lease *lease, struct client *client, const char *snapshot,
                  struct failure *failure);
/* The allow-list that the session has or will have, which may be empty. NULL if it is not known. */
json_t *lease_allow_list(const struct lease *lease, struct client *client);
int lease_end(struct lease *lease, struct client *client, struct failure *failure);
