/* Formatting a KVM sandbox's disk, without root and without holding up other requests. */

#pragma once

#include <sys/types.h>

/* Returns the socket for its report. */
int formatter_spawn(int disk, uid_t uid);
