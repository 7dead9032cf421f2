#pragma once

#include <stdbool.h>

/* Blocks the signals that end a program, and starts a thread that gets their sigset_t to wait for.
 * Call it before any other thread starts. */
bool run_on_signals(void *(*wait)(void *signals), bool with_resizes);
