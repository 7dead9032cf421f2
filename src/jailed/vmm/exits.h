/* What a guest can make a vCPU leave KVM for. */
#pragma once

#include <linux/kvm.h>

/* Needs the bus lock. */
void exit_serve(struct kvm_run *run);
