/* The routes about files. A path is only text here: the agent resolves it, inside the guest. */
#pragma once

#include "core/http/server/route.h"

route_handler get_file, put_file, delete_file, watch_folder;
