/* The guest's name server, over UDP and TCP. The core decides on each name. */
#pragma once

#include "jailed/gateway/connection.h"

void resolver_start(int socket);
/* For a connection to it. */
connection_stage resolver_serve;
