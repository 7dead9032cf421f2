/* The bearer token. */
#pragma once

#include "api/request.h"

/* Reads the admin's token, or makes it at the first start. Only its digest stays in memory. */
int auth_load_token(const char *path, struct failure *failure);

/* If it returns false, it has sent the refusal. */
bool authenticate(struct request *request);
