/* The little that mayflyd does as root, before it reads anything from a caller or a guest. */
#pragma once

#include <sys/types.h>

#include "core/daemon/config.h"

struct core_user {
    uid_t uid;
    gid_t gid;
};

/* Fails unless this process is root, and the config's user exists and is not. */
int core_user_find(const struct config *config, struct core_user *ret_user,
                   struct failure *failure);
/* Makes the state folder, locks it against a second daemon, and makes it the working folder. */
int enter_state_dir(const char *path, const struct core_user *user, struct failure *failure);
/* Returns the listening socket. */
int listen_on(const char *address, struct failure *failure);
/* For good, and with every capability. */
int drop_privileges(const struct core_user *user, struct failure *failure);
