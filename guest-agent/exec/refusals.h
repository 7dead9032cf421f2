/* Finding the exec whose connection or lookup is being refused. */
#pragma once

#include "guest-agent/connection.h"

request_handler operation_refused;
