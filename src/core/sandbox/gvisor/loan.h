/* Memory lent to a gVisor jail while its agent kills what has outgrown the session.
 *
 * A process cannot be killed within a system call, and one read can fill 2 GiB. Were the jail's
 * limit to be hit meanwhile, the whole session would die. A loan comes only from what the host has
 * to spare, and a jail that cannot give it back in time is ended. */
#pragma once

#include <stdbool.h>

#include "core/sandbox/sandbox.h"

/* With what the keeper reports; and with false, for a jail that the last core may have lent to. */
void loan_review(struct sandbox *sandbox, bool is_short);
void loan_forget(struct sandbox *sandbox);
