/* The benchmark's calls to the daemon. A failure ends the program. */
#pragma once

#include "lib/json.h"

/* Takes the reference to `body`, which may be NULL. `path` is a format. */
json_t *call(const char *method, json_t *body, const char *path, ...) PRINTF_LIKE(3, 4);
/* With the defaults, but for a long life: in counted time, an idle host's clock leaps ahead. */
/* From a body as text, or NULL. */
json_t *create_session(const char *text);
/* The body of an exec, from its JSON; or with NULL, one that runs `true`. */
json_t *exec_argument(const char *text);
void run_in(const char *session, json_t *command);

/* Until no sandbox is starting or being cleaned up. */
void await_quiet_host(void);
