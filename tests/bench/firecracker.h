/* Firecracker under its jailer, with our agent; one at a time in each thread. A failure ends the
 * program.
 *
 * The working folder has the programs "firecracker" and "jailer", "disk.base", and a folder "files"
 * whose entries each jail gets. Among those is "machine.json", which names the disk "disk" and the
 * vsock socket "vsock". */
#pragma once

#include <stdbool.h>

#define FIRECRACKER_UID 65534

/* Makes the next one's folder and disk. */
void firecracker_prepare(void);
/* Each of these two returns once the agent can be dialled. */
void firecracker_boot(bool has_api);
void firecracker_restore(void);
/* Adds "state" and "memory" to the files, and replaces "disk.base". */
void firecracker_save(void);
void firecracker_destroy(void);

int firecracker_dial(void);
