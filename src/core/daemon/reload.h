/* Reading the config's files and those that it names: at start-up, and again at each SIGHUP. */
#pragma once

#include "core/daemon/config.h"

/* Reads one more file over `config`, and remembers it for reloads. */
int config_add_file(struct config *config, const char *path, struct failure *failure);

/* What the files that a config names hold. */
struct named_files {
    struct tls_identity *tls; /* or NULL */
    json_t *signatures, *previews, *providers, *trace_headers;
    struct egress_files egress;

    struct fleet_files fleet;
};

/* This blocks. */
int named_files_read(const struct config *config, struct named_files *files,
                     struct failure *failure);
/* Both empty `files`. */
void named_files_adopt(const struct config *config, struct named_files *files);
void named_files_free(struct named_files *files);

/* All of it takes effect, but for the keys that need a restart; or after an error, none. */
void reload(struct config *config);
