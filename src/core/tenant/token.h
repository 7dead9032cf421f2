/* The bearer tokens that this host knows, by their digests, and what each may do. */
#pragma once

#include "core/tenant/tenant.h"
#include "lib/digest.h"

#define TOKEN_ID_CAPACITY 25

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

/* Takes in rows of the database's table, revoked or not. */
void tokens_adopt_rows(json_t *rows);
/* Those that are not revoked, in order of their rows' numbers. */
const struct link *tokens_all(void);
/* Each gives NULL if there is none, or it is revoked. */
struct token *token_with_digest(const struct digest *digest);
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
