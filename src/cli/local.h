/* Where the daemon on this host is, by its own config. With none installed, the defaults. */
#pragma once

struct local_daemon {
    char *url, *token_file;
    char *pinned_key; /* in libcurl's form; NULL without TLS */
};

/* The first call must come before any thread starts. */
const struct local_daemon *local_daemon(void);
