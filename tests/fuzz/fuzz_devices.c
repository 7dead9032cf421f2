/* The virtqueue, the transport and every device, by register writes over a guest's memory. */
#include "guest.h"
#include "jailed/vmm/x86/layout.h"
#include "machine.h"

void fuzz_prepare(void) {
    /* So that there is RAM on both sides of the hole. */
    machine_prepare(MEMORY_HOLE_START + 4 * MIB);
}

void fuzz(struct input *input) {
    machine_survives(guest_play, input);
    guest_reset();
}
