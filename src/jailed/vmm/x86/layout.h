/* The guest's physical address space, ports and interrupt lines. */
#pragma once

#include "lib/macros.h"

/* What the VMM places in low memory for the kernel to start with. */
#define BOOT_GDT 0x500
#define BOOT_PARAMETERS 0x7000
#define BOOT_STACK_TOP 0x8ff0
#define BOOT_PAGE_TABLES 0x9000
#define BOOT_COMMAND_LINE 0x20000
#define MP_TABLE 0x9fc00
#define HIGH_MEMORY MIB

/* The hole below 4 GiB, where devices live. RAM that would be here lies above it. */
#define MEMORY_HOLE_START (3 * GIB)
#define MEMORY_HOLE_END (4 * GIB)
#define VIRTIO_BASE 0xd0000000
#define VIRTIO_WINDOW 0x1000
#define IO_APIC_BASE 0xfec00000
#define LOCAL_APIC_BASE 0xfee00000
#define INTEL_TSS_BASE 0xfffbd000

#define SERIAL_PORT 0x3f8
/* All that is left of the keyboard controller: the command that resets the machine. */
#define RESET_PORT 0x64
#define RESET_COMMAND 0xfe

#define SERIAL_INTERRUPT 4
#define VIRTIO_FIRST_INTERRUPT 5
#define INTERRUPT_COUNT 24
