/* Whether sudo, and any other set-uid program, gives a command more rights. */
#pragma once

#include <stdbool.h>

#include "lib/failure.h"

/* It holds for the interpreters that already run too, since it is a flag of the mounts. */
int set_uid_allow(bool is_allowed, struct failure *failure);
bool set_uid_is_allowed(void);
