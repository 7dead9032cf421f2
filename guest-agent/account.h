/* The guest's users, read straight from /etc/passwd and /etc/group: a static program has no NSS. */
#pragma once

#include <sys/types.h>

#include "base/failure.h"

struct account {
    uid_t uid;
    gid_t gid;
    gid_t groups[64];
    size_t group_count;
    char name[256], home[256];
};

/* By name or by number. */
int account_find(const char *user, struct account *ret_account, struct failure *failure);
/* For a child process. */
int account_become(const struct account *account);
