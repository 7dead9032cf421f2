/* One QEMU at a time, with our agent behind vhost-vsock. A failure ends the program. */
#pragma once

/* These two take the whole command, which must give the guest the address QEMU_GUEST_CID and have
 * its monitor on descriptor 3. Each returns once the agent listens. */
void qemu_boot(char *const *command);
/* The command has `-incoming defer`. The state holds all but the memory, which is a file. */
void qemu_restore(char *const *command, const char *state_path);
void qemu_save(const char *state_path);
void qemu_kill(void);

#define QEMU_GUEST_CID 7411

int qemu_dial(void);
