/* The start of an id can stand for the whole of it. */
#pragma once

#include "cli/verb.h"

/* `list` is the path that lists such things, and `member` the name of their ids. Gives a string to
 * free: the one id that begins so, or else `given` as it is. NULL if several do. */
char *id_complete(struct client *client, const char *list, const char *member, const char *given,
                  struct failure *failure);
char *session_id_complete(struct client *client, const char *given, struct failure *failure);

/* Does that to the arguments that the verb's synopsis calls SESSION or SNAPSHOT, and to the option
 * --session. */
int ids_complete(const struct verb *verb, struct invocation *invocation, struct failure *failure);
