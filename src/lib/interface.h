/* Setting up IPv4 on a network device, in the present namespace. Addresses are text. The agent uses
 * this too, and Debian has no libmnl for a static program. */
#pragma once

#include <stdbool.h>

/* `mac` may be NULL. It must still be down to take one. */
int interface_raise(const char *name, const char *mac);
int interface_set_address(const char *name, const char *address, unsigned bits, bool is_present);
/* A permanent entry: all namespaces share one table for the others. */
int interface_add_neighbour(const char *name, const char *address, const char *mac);
/* By way of `router`; or with NULL, so that every address without a better route is local. */
int interface_add_default_route(const char *name, const char *router);

int interface_make_pair(const char *name, const char *peer);
int interface_move(const char *name, int namespace_fd);
