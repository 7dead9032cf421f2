/* The two nftables firewalls. Each is built in the present network namespace. */
#pragma once

#include <sys/types.h>

#include "mayfly/launcher_protocol.h"

/* In a session's: the guest's TCP and DNS go to its gateway, and nothing else goes anywhere. */
int firewall_for_guest(void);
/* In the host's: that uid reaches public addresses over TCP, and the holes. */
int firewall_for_connector(uid_t uid, const struct firewall_hole holes[static FIREWALL_HOLES_MAX]);
