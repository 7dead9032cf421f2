/* The folder of imported images and volumes. */
#pragma once

#include "root/launcher/jail.h"

/* Logs what is wrong. */
int artifacts_prepare(const struct launcher_settings *settings);
int artifact_make(uint64_t id);
/* In the caller's mount namespace, which is a copy of the host's: its folder, a new mount of its
 * tree, and the disk with a writer's changes. All give -1 on failure. */
int artifact_open(uint64_t id);
int artifact_clone_root(uint64_t id);
int artifact_open_changes(uint64_t id, int flags);
/* The removal goes on in a child. */
int artifact_remove(uint64_t id);
