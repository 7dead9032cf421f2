/* Writing a whole catalog into an etcd that has none. One host does it at a time, and nobody
 * follows a catalog until its mark is there, which comes last. */
#pragma once

#include "lib/fleet/etcd.h"
#include "lib/task.h"

#define CATALOG_FOLDER "catalog/"
/* It names the fleet, and is written afresh with each change. */
#define CATALOG_MARK CATALOG_FOLDER "mark"

/* `values` is by key, with the mark. After a failure, etcd has no mark. */
WAITS void fleet_bootstrap(json_t *values);
