/* The guest's name server. Each name that the core allows gets a made-up address, by which the
 * gateway later knows what a connection is for. */
#pragma once

#include <stdint.h>

void resolver_start(int socket);
/* The name that it stands for, or NULL. `address` is in host order. */
const char *resolver_name_of(uint32_t address);
