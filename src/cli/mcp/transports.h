/* The two ways in which MCP's messages travel. Each returns only if it cannot start. `usual` is
 * what every call of a tool begins as. */
#pragma once

#include "cli/mcp/tools.h"

struct listening {
    const char *address;
    const char *certificate, *key; /* paths; or NULL, for no TLS */
};

int serve_standard_input(const struct tool_call *usual, struct failure *failure);
int serve_http(const struct tool_call *usual, const struct listening *listening,
               struct failure *failure);
