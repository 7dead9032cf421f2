/* Writing a whole catalog into an etcd that has none. One host does it at a time, and nobody
 * follows a catalog until its mark is there, which comes last. */
#pragma once

#include "lib/fleet/etcd.h"

#define CATALOG_FOLDER "catalog/"
/* It names the fleet, and is written afresh with each change. */
#define CATALOG_MARK CATALOG_FOLDER "mark"

/* `values` is by key, with the mark. Calls back however it ends. */
void fleet_bootstrap(json_t *values, void (*done)(void));
