/* The two nftables walls. Each is built in the present network namespace. */
#pragma once

#include <sys/types.h>

#include "mayfly/launcher_protocol.h"

/* In a session's: the guest's TCP and DNS go to its gateway, and nothing else goes anywhere. */
int wall_around_guest(void);
/* In the host's: that uid reaches public addresses over TCP, and the holes. */
int wall_around_connector(uid_t uid, const struct wall_hole holes[static WALL_HOLES_MAX]);
