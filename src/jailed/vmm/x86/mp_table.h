/* How the guest finds its CPUs and its interrupt controller, with no ACPI: Intel's MultiProcessor
 * Specification 1.4, chapter 4. */
#pragma once

#include "jailed/vmm/memory.h"

bool mp_table_write(struct guest_memory *memory, unsigned vcpu_count);
