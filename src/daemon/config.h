/* The config: INI files laid over the defaults. docs/configuration.md has the keys. */
#pragma once

#include <stdio.h>

#include "session/settings.h"

struct config {
    char *listen, *user;
    uint64_t max_connections;
    struct isolation_settings isolation;
    struct session_settings sessions;
};

void config_init(struct config *config);
void config_free(struct config *config);

/* An error names the file, the line and the key. */
int config_read(struct config *config, const char *path, struct failure *failure);
/* What no single line can show. */
int config_check(const struct config *config, struct failure *failure);
/* Opens the images, among which must be the default. */
int config_load_images(const struct config *config, struct failure *failure);
/* Writes every key, in a form that config_read takes. */
void config_print(const struct config *config, FILE *file);
