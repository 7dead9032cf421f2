/* A guest's users, read straight from /etc/passwd and /etc/group: a static program has no NSS. */
#pragma once

#include <sys/types.h>

#include "lib/failure.h"

struct account {
    uid_t uid;
    gid_t gid;
    gid_t groups[64];
    size_t group_count;
    char name[256], home[256];
};

/* USER or USER:GROUP, each by name or by number. A number needs no entry. */
int account_find(const char *user, struct account *ret_account, struct failure *failure);
/* For a child process. */
int account_become(const struct account *account);
/* Like open, but what that makes is the user's. */
int account_open(const struct account *account, const char *path, int flags);
/* Makes or replaces a file, in a folder of root's, that the user alone can read. */
int account_give_file(const struct account *account, const char *path, const char *data,
                      size_t size);
