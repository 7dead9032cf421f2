/* The operations on files. Each runs in a child process, as the user that it names, so that the
 * kernel decides what that user may do, and a slow disk stalls nothing else. */
#pragma once

#include "guest-agent/connection.h"

/* "read", "write" or "remove". */
request_handler operation_file;
