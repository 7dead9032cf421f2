/* Makes, revokes and loads tokens, in the database and in a fleet's catalog. Only their digests are
 * kept. */
#pragma once

#include "core/tenant/token.h"

#define TOKEN_SECRET_CAPACITY 56

struct token_plan {
    enum role role;
    json_t *tenants;  /* as in a token */
    const char *name; /* or NULL */
    uint64_t expires;
};

extern const struct shared_table tokens_table;

/* The admin's first token is in the file at `path`, which is made if it is missing. A token that
 * the file held before is revoked. */
void tokens_load(const char *path, void (*loaded)(const struct failure *failure));

/* Both are audited. The new token can be found by its secret once the callback comes. */
void token_create(const struct token_plan *plan, const char *actor,
                  char secret[static TOKEN_SECRET_CAPACITY], query_callback *callback,
                  void *userdata);
void token_revoke(const struct token *token, const char *actor, query_callback *callback,
                  void *userdata);
