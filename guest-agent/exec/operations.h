/* The operations on execs. docs/internals/protocols.md has their fields. */
#pragma once

#include "guest-agent/connection.h"

request_handler operation_exec, operation_attach, operation_input, operation_signal,
    operation_resize, operation_list_execs, operation_activity, operation_exits, operation_limits;
