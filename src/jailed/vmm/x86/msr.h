/* Model-specific registers. */
#pragma once

#include "jailed/vmm/state.h"

/* Sets what firmware would have. */
void msr_prepare_boot(int vcpu);
/* Load them after the local APIC, which must be in deadline mode to take a deadline. */
void msr_state(int vcpu, struct state *state);
