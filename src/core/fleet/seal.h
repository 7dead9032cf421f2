/* Sealing what the fleet keeps in etcd. */
#pragma once

#include <jansson.h>

/* Text that only members can read or make, and that holds only under `name`. */
char *fleet_seal(const char *name, const json_t *value);
/* NULL if it is not such a text. */
json_t *fleet_unseal(const char *name, const char *sealed);
