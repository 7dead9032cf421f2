#include "cli/backup/backup.h"
#include "cli/commands.h"

static const struct flag flags[] = {
    {"config", "FILE", "The daemon's config, if it is not the usual one."},
    {0},
};

const struct verb backup_verbs[] = {
    {"backup",
     NULL,
     "FILE",
     "Save this host's state, while it runs; - is standard output.\n"
     "That is its keys, tenants, audit, usage, images, volumes, snapshots and stored sessions.",
     "sudo mayfly backup /srv/mayfly.tar.zst",
     1,
     1,
     back_up_host,
     {flags},
     .opens_client = true},
    {"restore",
     NULL,
     "FILE",
     "Put a backup onto a host that has no state; - is standard input.\n"
     "The daemon must be stopped, and its state folder empty.",
     "sudo mayfly restore /srv/mayfly.tar.zst",
     1,
     1,
     restore_host,
     {flags},
     .opens_client = true},
    {0},
};
