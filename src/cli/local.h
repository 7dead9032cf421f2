/* Where the daemon on this host is, by its own config. With none installed, the defaults. */
#pragma once

#include "lib/buffer.h"
#include "lib/failure.h"

struct local_daemon {
    char *url, *token_file;
    char *pinned_key; /* in libcurl's form; NULL without TLS */
};

/* The first call must come before any thread starts. */
const struct local_daemon *local_daemon(void);

/* Every key, as mayflyd reads them from the file at `path`, or with NULL from its usual one. */
int local_config(const char *path, struct buffer *config, struct failure *failure);
/* The first key of that name. A string to free. */
char *local_setting(const char *config, const char *name, const char *fallback);
