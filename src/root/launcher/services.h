/* The connector and the broker. Each has a uid of its own, and a small parent that starts it when
 * the core first speaks to it, and again if it dies. All leave when the core does. */
#pragma once

#include "lib/message.h"
#include "root/launcher/jail.h"

/* Before the launcher leaves the host's root. Gives the core's ends, in order. Logs what is wrong.
 */
int services_start(const struct launcher_settings *settings, struct message_fds *ret_sockets);
