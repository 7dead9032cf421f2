/* The host's firewall around the connector. It goes up when a session first needs it, and is then
 * built again each minute, with the addresses that the resolvers and the exempt hosts have by then.
 */
#pragma once

#include <jansson.h>

#include "lib/failure.h"

/* May call back at once. */
void firewall_require(void (*callback)(void *userdata, const struct failure *failure),
                      void *userdata);
/* After a reload. */
void firewall_review(void);
/* The addresses at which an exempt host has its holes, as an array. */
json_t *firewall_addresses_of(const char *host);
