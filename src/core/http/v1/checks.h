/* What `mayfly doctor` asks of the host itself. */
#pragma once

#include "core/http/server/route.h"

/* `check_settings` gives a new array of findings. */
void checks_configure(json_t *(*check_settings)(void));

route_handler check_host_settings, check_session_jail;
