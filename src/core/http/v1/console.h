/* The console's files. They are the same for everyone, and all its data comes through the API. */
#pragma once

#include "core/http/server/route.h"

#define CONSOLE_PATH "/console"

/* Reads them from the installation. This blocks. */
void console_load(void);

route_handler get_console_file;
