/* What a saved guest needs of the host that it goes on to. Each gives a new object. A host will do
 * if what it offers has the same members, and in each array at least the same items. */
#pragma once

#include "lib/json.h"

json_t *host_class_offered(void);
/* For a guest that starts here. */
json_t *host_class_needed(void);
