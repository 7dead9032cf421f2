/* Answering a gateway: whether a name may be looked up, and a connection for a destination. That is
 * decided, waits for the session's rate, is audited if it is the first, and is then dialled. */
#pragma once

#include <jansson.h>

struct session;

/* `question` has an "id"; the host is plain. */
void answer_lookup(struct session *session, const json_t *question, const char *host);
void answer_connect(struct session *session, const json_t *question, const char *host,
                    unsigned port);
