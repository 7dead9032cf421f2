/* The tools that a model may call. */
#pragma once

#include "cli/mcp/answer.h"
#include "cli/mcp/lease.h"

struct tool_call {
    const char *token; /* or NULL, for the usual one */
    struct lease *lease;
    struct client client;
    json_t *arguments; /* checked against the tool's parameters */
    const char *session_id;
    int folder; /* the one on this machine that files may come from and go to, or -1 */
    const char *folder_names[2]; /* as it was given, and with no link; neither ends in a slash */
    _Atomic bool is_cancelled;
    struct answer answer;
};

typedef int tool_action(struct tool_call *call, struct failure *failure);

tool_action tool_run_code, tool_run_command, tool_write_file, tool_read_file, tool_list_files,
    tool_edit_file, tool_upload_file, tool_download_file, tool_take_snapshot, tool_restore_snapshot;

static inline const char *tool_argument(const struct tool_call *call, const char *name) {
    return json_get_string(call->arguments, name);
}

/* When the server stops. */
void tools_delete_snapshots(struct client *client);

/* Those that such a call can have, as MCP lists them. */
json_t *tools_describe(const struct tool_call *call);
bool tool_exists(const char *name, const struct tool_call *call);
int tool_open_client(const struct tool_call *call, struct client *client, struct failure *failure);
/* A failure is part of the answer, for the model to read. */
void tool_run(const char *name, struct tool_call *call);
