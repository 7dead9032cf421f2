/* The CPU that the guest sees. It is chosen at boot, and stays the guest's on any later host. */
#pragma once

#include "jailed/vmm/arch.h"

void cpuid_prepare_boot(const struct vm *vm);
/* Loading refuses a CPU that this host cannot be. It comes before any other state of a vCPU. */
void cpuid_state(const struct vm *vm, struct state *state);
/* A bit for each that the guest may turn on. */
uint32_t cpuid_xsave_components(void);
