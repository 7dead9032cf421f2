/* The jail in which an image or a volume is made. */
#pragma once

#include "root/launcher/jail.h"

/* Logs what is wrong. */
int importer_prepare(const struct launcher_settings *settings);
int importer_spawn(const struct launcher_request *request, int socket);
