/* Sealing secrets for the database: AES-256-GCM, under a key in a file of its own. */
#pragma once

#include "lib/digest.h"
#include "lib/failure.h"
#include "lib/json.h"

/* Reads the key, or makes it. */
int sealing_open(const char *path, struct failure *failure);

/* `owner` says whose it is and under what name, so that it opens nowhere else. */
json_t *seal_secret(const json_t *secret, const char *owner);
/* NULL if `sealed` is NULL, damaged, or another's. */
json_t *unseal_secret(const char *sealed, const char *owner);

/* In a fleet, all hosts sign alike. */
void sealing_sign_with(struct digest secret);
/* What only this host can make from that text. */
struct digest sign_claim(const char *text);
