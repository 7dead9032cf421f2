/* Which processes are using the CPU now: a hint for the core's detectors. */
#pragma once

#include "guest-agent/connection.h"

request_handler operation_busiest;
