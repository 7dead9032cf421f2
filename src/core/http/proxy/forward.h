/* A caller's request, as another host gets it. That host checks the caller's own token again. */
#pragma once

#include "core/http/server/request.h"
#include "lib/buffer.h"
#include "lib/fleet/http.h"
#include "lib/fleet/members.h"

#define HOST_HEADER "Mayfly-Host"
#define HOPS_HEADER "Mayfly-Hops"

/* Its path and its query, without the parameter `omitted`, which may be NULL. It always has a "?".
 */
void passed_target(struct request *request, const char *omitted, struct buffer *target);
/* Those that are not about the connection or the body's framing, by their names in lower case. */
json_t *passed_headers(const struct request *request);
/* With its headers, and with no method or body yet. */
void pass_prepare(struct http *http, const struct request *request, const struct member *host,
                  const char *target, uint64_t timeout);
bool is_hop_by_hop(const char *name);
unsigned hops_of(const struct request *request);
/* It is a 503 only if nothing was sent, so that the caller knows when a repeat is safe. */
void refuse_for_silence(struct request *request, const char *host, const struct failure *failure);
