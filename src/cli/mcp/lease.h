/* The one session behind an MCP server. It is made at the first need and kept alive while the
 * server runs, so that it ends soon after a server that was killed. Any thread may call these. */
#pragma once

#include "cli/client.h"

/* With an `id`, it is that session, which is then never replaced or deleted. */
void lease_configure(json_t *body, const char *id);
bool lease_is_borrowed(void);

/* An id to free, or NULL. `ret_was_lost` tells the first caller after the session ended by itself.
 */
char *lease_take(struct client *client, bool *ret_was_lost, struct failure *failure);
/* The present session stays if the new one cannot start. */
int lease_restore(struct client *client, const char *snapshot, struct failure *failure);
/* The allow-list that the session has or will have, which may be empty. NULL if it is not known. */
json_t *lease_allow_list(struct client *client);
int lease_end(struct client *client, struct failure *failure);
