/* The folder of imported images and volumes, and the jail in which one is made. */
#pragma once

#include "root/launcher/jail.h"

/* Logs what is wrong. */
int artifacts_prepare(const struct launcher_settings *settings);
/* Its folder, in the caller's mount namespace, which is a copy of the host's; or -1. */
int artifact_open(uint64_t id);
/* The removal goes on in a child. */
int artifact_remove(uint64_t id);

int importer_spawn(const struct launcher_request *request, int socket);
