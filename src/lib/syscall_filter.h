/* The seccomp filter of the core and of mayfly-storage. Neither can run a program. */
#pragma once

#include "lib/failure.h"

/* For every thread. `more_calls` has a space after each name, and `more_ioctls` ends with zero. */
int syscall_filter_install(const char *more_calls, const unsigned *more_ioctls,
                           struct failure *failure);
