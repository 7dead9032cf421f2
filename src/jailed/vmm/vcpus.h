/* The vCPUs, each on one thread for life. Every call needs the bus lock. */
#pragma once

#include <signal.h>

#include "jailed/vmm/arch.h"

/* Brings a vCPU thread out of the guest. */
#define VCPU_KICK_SIGNAL SIGUSR1

/* Returns with all of them parked. */
void vcpus_create(struct vm *vm, int kvm);
void vcpus_run(void);
/* Returns once each has finished its pending I/O and parked. */
void vcpus_park(void);
