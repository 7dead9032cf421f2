/* Measures every live session every two seconds, for the detectors and for the limits that no
 * cgroup holds: a session's CPU time, and the host's reserve of disk. */
#pragma once

#include "lib/failure.h"

int monitor_start(struct failure *failure);
