/* Contexts: interpreters by name, whose cells take turns. */
#pragma once

#include "guest-agent/connection.h"
#include "guest-agent/exec/exec.h"

extern const struct runner cell_runner;

/* Starts cells whose turn has come. Returns when it must next be called, or UINT64_MAX. */
uint64_t contexts_advance(void);

request_handler operation_open_context, operation_list_contexts, operation_end_context;
