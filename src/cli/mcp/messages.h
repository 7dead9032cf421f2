/* The Model Context Protocol's messages, whichever way they travel. In the earlier revisions a
 * client begins with "initialize". In the newest, each request names the revision itself. */
#pragma once

#include "cli/mcp/tools.h"

#define MESSAGE_BYTES_MAX (64 * MIB)

enum rpc_error {
    PARSE_ERROR = -32700,
    INVALID_MESSAGE = -32600,
    UNKNOWN_METHOD = -32601,
    INVALID_PARAMETERS = -32602,
    TOO_BUSY = -32000,
    HEADER_MISMATCH = -32020,
    UNSUPPORTED_REVISION = -32022,
};

/* NULL if it is not JSON. */
json_t *message_parse(const char *text, size_t size);
/* That it names itself, or NULL. */
const char *message_revision(const json_t *message);
bool revision_is_earlier(const char *revision);

/* `request` may be NULL. */
json_t *message_refusal(const json_t *request, enum rpc_error code, const char *why);
/* The response; or NULL if it needs none, or if it `ret_calls_tool`. `usual` says what a call would
 * have. `message` may be NULL. */
json_t *message_answer(const json_t *message, const struct tool_call *usual, bool *ret_calls_tool);
/* The response; or NULL if the call was cancelled. */
json_t *message_call_tool(const json_t *message, struct tool_call *call);
