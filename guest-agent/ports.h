/* A tunnel to a port on the guest's loopback. */
#pragma once

#include "guest-agent/connection.h"

request_handler operation_tunnel;
