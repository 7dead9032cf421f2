/* Passes bytes through untouched, by way of a pipe, so that they are never copied. */
#pragma once

#include "jailed/gateway/connection.h"

/* Both ways, until both have ended. What the sides have in their buffers goes first. */
connection_stage tunnel_run;
/* One way. Returns whether it made progress. */
bool tunnel_flow(struct connection *connection, enum direction direction);
