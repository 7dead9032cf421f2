/* The launcher's own network namespace, and the empty ones that VMMs have. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It needs no /proc. Returns -1 on failure. */
int network_namespace_open_own(void);
/* Once, at start-up: notes the host's. Logs what is wrong. */
int network_namespaces_prepare(void);
/* After a stay in another. The launcher must not go on if it cannot get back. */
void network_namespace_return_to_host(void);

/* An empty namespace is dear to make and dearer to remove, and a process with no capability can
 * leave nothing in it. So the slots that are used most keep theirs. Call the first once the slot is
 * known to be empty, and the second in its child. */
void network_namespace_keep_for(uint32_t slot);
bool network_namespace_enter_empty(uint32_t slot);
