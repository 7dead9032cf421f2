/* Each sandbox's files and sockets, in sandboxes/ID under the state folder, which is the core's
 * working folder: that keeps socket paths short. Only connecting is fit for the loop. */
#pragma once

#include <jansson.h>

#include "lib/buffer.h"
#include "lib/failure.h"

#define SANDBOXES "sandboxes"
#define AGENT_SOCKET "agent.sock"
#define PAGER_SOCKET "pager.sock"
#define CONSOLE_FILE "console"
#define DISK_FILE "disk"

struct folder_path {
    char text[108];
};

int folders_prepare(struct failure *failure);
/* `ids` is an object whose keys are the ids, and the mounted disks' paths, to spare. */
void folders_remove_all_but(const json_t *ids);

struct folder_path folder_path(const char *id, const char *name);
/* Where the launcher makes the disk of a slot that has a mounted one. */
struct folder_path mounted_disk_path(int slot);
int folder_create(const char *id);
int folder_remove(const char *id);

/* A file with no name, so that no crash leaves it behind. `ret_read_only` may be NULL. */
int draft_create(int *ret_read_only);

/* Each returns a descriptor. The sockets do not block. */
int folder_create_file(const char *id, const char *name, uint64_t size);
int folder_listen(const char *id, const char *name, int type);
int folder_connect(const char *id, const char *name, int type);

/* Lets the console outlive the folder, for a day. */
void folder_keep_console(const char *id);
void consoles_forget_old(void);
/* Appends the console of a live sandbox, or a kept one, as valid text. */
int console_read(const char *id, struct buffer *text);
