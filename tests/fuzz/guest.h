/* A guest and its host, whose every move an input decides. seeds/vmm.py has the same encoding. */
#pragma once

#include "support.h"

/* Brings a device up as a driver would. */
void guest_start_device(unsigned device, uint32_t features, uint32_t queue_size);
void guest_play(struct input *input);
/* Resets every device, and closes the host's sockets. */
void guest_reset(void);
