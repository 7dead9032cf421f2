/* The routes about a session's live interpreters. */
#pragma once

#include "api/routes.h"

route_handler list_contexts, end_context;
