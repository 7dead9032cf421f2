/* Calling the operator's services. */
#pragma once

#include "lib/curl/fetch.h"
#include "lib/json.h"

/* A handle for one request to `url`, which trusts the system's roots and those in the grant. */
CURL *service_open(const json_t *grant, const char *url);

/* By the client credentials in the grant (RFC 6749, section 4.4). Gives the server's answer, whose
 * "access_token" is fit for a header. */
int service_fetch_token(const json_t *grant, json_t **ret_answer, struct failure *failure);
