/* Setting the guest up to use its gateway and its broker. */
#pragma once

#include "guest-agent/connection.h"

request_handler operation_network;
