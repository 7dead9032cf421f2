/* The fleet's roll. A host without a fleet lists itself. */
#pragma once

#include "core/http/server/route.h"

route_handler list_hosts, forget_host;
