/* Each host is a server of its name in both backends of configs/haproxy.cfg. */
#pragma once

#include "lib/failure.h"

/* Makes HAProxy's servers match the members. It goes on past one that fails. This blocks. */
int servers_reconcile(const char *socket_path, struct failure *failure);
