/* The folder of imported images and volumes, and the jail in which one is made. */
#pragma once

#include "root/launcher/jail.h"

/* Logs what is wrong. */
int artifacts_prepare(const struct launcher_settings *settings);
/* In the caller's mount namespace, which is a copy of the host's: a new mount of its tree, and the
 * disk with a writer's changes. Both give -1 on failure. */
int artifact_clone_root(uint64_t id);
int artifact_open_changes(uint64_t id, int flags);
/* The removal goes on in a child. */
int artifact_remove(uint64_t id);

int importer_spawn(const struct launcher_request *request, int socket);
