/* From the initramfs to a usable system. */
#pragma once

/* A tmpfs, so that the agent can work when the disk is full. */
#define AGENT_RUN_DIR "/run/mayfly"

/* Stacks the disk on the image, makes that the root, and mounts the rest. Logs what is wrong. */
int boot_system(void);
