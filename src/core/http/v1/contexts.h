/* The routes about a session's live interpreters. */
#pragma once

#include "core/http/server/route.h"

route_handler list_contexts, end_context;
