/* A gateway's jail: a VMM's, but for its network namespace, which has loopback, the guest's link
 * and the first firewall. It lies in its sandbox's cgroup, and so ends with it. */
#pragma once

#include "root/launcher/jail.h"

/* Once, before the launcher leaves the host's root. Logs what is wrong. */
int gateways_prepare(const struct launcher_settings *settings, bool uses_taps);
/* Logs what is wrong. `ret_tap` is -1 where the link is a veth pair. */
int gateway_spawn(uint32_t slot, int control_listener, int *ret_tap);
