/* The session in which a recipe is followed. */
#pragma once

#include "cli/client.h"

struct builder {
    struct client *client;
    json_t *session;
    char *path;
};

/* As root, for as long as a build may take. `wanted` has the rest of the create. */
int builder_open(struct builder *builder, json_t *wanted, struct failure *failure);
/* Deletes the session, if there is one. */
void builder_close(struct builder *builder);

/* Takes the exec, and shows its output. It fails with -EBADMSG unless that exits with zero. */
int builder_run(struct builder *builder, const char *title, json_t *exec, struct failure *failure);
/* A file or a folder. With `unpacks`, the file is an archive of the folder. */
int builder_upload(struct builder *builder, const char *source, const char *target, bool unpacks,
                   struct failure *failure);
/* As a tar. */
int builder_download_root(struct builder *builder, FILE *target, struct failure *failure);

/* Asks whether the daemon would take that import, so that no build is in vain. */
int import_check(struct client *client, const json_t *import, struct failure *failure);
