/* The broker's endpoint on the guest's loopback. A guest cannot call the host, so the core keeps
 * one connection waiting here, and the next caller gets it. */
#pragma once

#include "guest-agent/connection.h"

int broker_listen(struct failure *failure);
request_handler operation_broker;
