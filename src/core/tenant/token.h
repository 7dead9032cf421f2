/* Bearer tokens. Only their digests are kept, in the database and in memory. */
#pragma once

#include "core/tenant/tenant.h"
#include "lib/digest.h"

#define TOKEN_ID_CAPACITY 25
#define TOKEN_SECRET_CAPACITY 56

enum role {
    ROLE_TENANT,
    ROLE_ADMIN,
    ROLE_METRICS,
    ROLE_COUNT,
};

/* Ends with NULL. */
extern const char *const role_names[ROLE_COUNT + 1];
/* Any other name gives the least: a tenant's. */
enum role role_named(const char *name);

struct token {
    struct digest digest; /* first, so that a digest can stand for a token in a search */
    struct link link;
    unsigned references;
    char id[TOKEN_ID_CAPACITY];
    enum role role;
    json_t *row;
    json_t *tenants;  /* each name's number; or true, for whichever tenant has the name */
    uint64_t expires; /* zero: never */
    bool is_revoked;
    uint64_t body_bytes; /* being read, for a tenant that is not yet known */
};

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
/* Those that are not revoked, in order of their rows' numbers. */
const struct link *tokens_all(void);
/* Both give NULL if there is none, or it is revoked. */
struct token *token_with_secret(const char *secret);
struct token *token_with_id(const char *id);

/* What is behind a key in E2B's form, or else the secret itself. A string to free. */
char *secret_unwrapped(const char *secret);

/* Lets the bearer of `secret` in, until "expires_s", as the identity that a provider has vouched
 * for: with its "id", "name", "role" and list of "tenants". That is the token's row. It is in this
 * host's memory alone, which keeps only so many. */
struct token *token_admit(const char *secret, json_t *identity);
bool token_is_admitted(const struct token *token);
const struct link *tokens_admitted(void);
void tokens_forget_admitted(void);

/* One with no rights at all, and a reference. */
struct token *token_for_visitor(void);
bool token_is_visitors(const struct token *token);

struct token *token_ref(struct token *token);
void token_unref(struct token *token);

bool token_has_expired(const struct token *token);
/* The tenant of that name, if it exists and the token may act for it. */
struct tenant *token_tenant(const struct token *token, const char *name);
/* The names of those that it is bound to, and that still exist. */
json_t *token_tenant_names(const struct token *token);
json_t *token_describe(const struct token *token);

/* Both are audited. The new token can be found by its secret once the callback comes. */
void token_create(const struct token_plan *plan, const char *actor,
                  char secret[static TOKEN_SECRET_CAPACITY], query_callback *callback,
                  void *userdata);
void token_revoke(const struct token *token, const char *actor, query_callback *callback,
                  void *userdata);
