/* An exec that is a process of its own, on pipes or on a terminal. */
#pragma once

#include "guest-agent/connection.h"
#include "guest-agent/exec/exec.h"

extern const struct runner process_runner;

void processes_on_child(pid_t pid, int status);

request_handler operation_list_processes;
