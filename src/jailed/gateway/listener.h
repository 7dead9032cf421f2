/* Accepts the guest's connections, and runs their stages. */
#pragma once

#include <jansson.h>
#include <stdint.h>

void connections_listen(int listener);
/* Resets those to that destination. */
void connections_close(const char *host, unsigned port);
void connections_close_within(const json_t *ranges);
/* Runs the stages that are due. Returns when it must next be called, or UINT64_MAX. */
uint64_t connections_advance(void);
