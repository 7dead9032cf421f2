#pragma once

#include "lib/failure.h"
#include "lib/json.h"

/* What an upload is called, with six more characters, until it is whole. */
#define DRAFT_PREFIX ".mayfly-upload-"

/* Does a whole file operation over the channel, but for sending its refusal. */
typedef int transfer(const char *path, const json_t *request, struct failure *failure);

/* A file's bytes, a folder's entries, or a folder as a tar. */
transfer transfer_out;
/* A file, or an archive to unpack: all or nothing. */
transfer transfer_in;
/* A folder's changes, until the core leaves. */
transfer transfer_changes;
/* One entry; all below a folder, to a depth; a new folder; and a change of name. */
transfer transfer_entry, transfer_entries, transfer_new_folder, transfer_move;
