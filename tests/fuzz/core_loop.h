/* The core's loop, run by the fuzzer. It takes the place of lib/loop.c, so that time can be
 * skipped. */
#pragma once

#include <stdbool.h>

/* Runs the core and `others`, which says whether it did anything, until all are idle. */
void core_settle(bool (*others)(void));
