/* One upstream connection: resolve the name, vet each address, and connect to one that passed. The
 * address that was vetted is the one that is used, so a name cannot change its mind. */
#pragma once

#include "lib/json.h"

/* Takes both `reply`, which lacks only the request's id, and `socket`, which is -1 with a refusal.
 */
typedef void dial_callback(const json_t *request, json_t *reply, int socket);

/* `request` has "host", "port", and the "blocked" ranges. With "addresses", those are the ones that
 * the operator has exempted, and there is no resolving. With "records" in place of a port, it
 * looks up those, and connects to nothing. With "tunnel_to", the host is a proxy. */
void dial_begin(json_t *request, dial_callback *callback);
/* Returns when it must next be called, or UINT64_MAX. */
uint64_t dials_advance(void);
