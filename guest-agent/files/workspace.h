/* All that a session has changed on its disk, as a tar: docs/internals/snapshot-format.md. */
#pragma once

#include "guest-agent/connection.h"

/* "pack" and "unpack". */
request_handler operation_workspace;
