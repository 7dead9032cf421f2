/* The CPU that the guest sees. */
#pragma once

#include "vmm/state.h"

/* Refuses a state that was saved on a CPU with other features. */
void cpuid_state(struct state *state);
