#include "core/tenant/token.h"

#include <search.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/json.h"
#include "lib/text.h"
#include "mayfly/preview_protocol.h"

/* So much of a digest finds a token, in a time that may depend on it. */
#define SEARCHED_BYTES 12
#define ADMITTED_MAX 10000

const char *const role_names[ROLE_COUNT + 1] = {"tenant", "admin", "metrics"};

static struct link all = LIST_INITIALIZER(all), admitted = LIST_INITIALIZER(admitted);
static void *table;

enum role role_named(const char *name) {
    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (equal(name, role_names[role]))
            return role;
    return ROLE_TENANT;
}

static int by_digest(const void *a, const void *b) {
    return memcmp(a, b, SEARCHED_BYTES);
}

struct token *token_with_digest(const struct digest *digest) {
    struct token *const *found = tfind(digest, &table, by_digest);
    return found && digest_equal(&(*found)->digest, digest) ? *found : NULL;
}

static int64_t number_of(const struct link *link) {
    return json_get_integer(CONTAINER_OF(link, struct token, link)->row, "number");
}

/* One that is known may get the fleet's id and number. */
static void remember(json_t *row, const struct digest *digest) {
    struct token *token = token_with_digest(digest) ?: token_ref(NEW(struct token));
    token->digest = *digest;
    snprintf(token->id, sizeof token->id, "%s", json_get_string(row, "id"));
    token->role = role_named(json_get_string(row, "role"));
    json_decref(token->row);
    token->row = json_incref(row);
    token->tenants = token->tenants ?: json_get_parsed(row, "tenants");
    token->expires = json_get_integer(row, "expires");
    if (!tsearch(token, &table, by_digest))
        abort();
    list_remove(&token->link);
    struct link *after = &all;
    while (after->previous != &all && number_of(after->previous) > number_of(&token->link))
        after = after->previous;
    list_append(after, &token->link);
}

static void forget(struct token *token) {
    token->is_revoked = true;
    tdelete(token, &table, by_digest);
    list_remove(&token->link);
    token_unref(token);
}

void tokens_adopt_rows(json_t *rows) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        struct digest digest;
        if (!parse_hex(json_get_string(row, "digest"), &digest, sizeof digest))
            continue;
        if (!json_object_get(row, "revoked"))
            remember(row, &digest);
        else if (token_with_digest(&digest))
            forget(token_with_digest(&digest));
    }
}

const struct link *tokens_all(void) {
    return &all;
}

char *secret_unwrapped(const char *secret) {
    const char *digits = after_prefix(secret, E2B_KEY_PREFIX) ?: "";
    size_t size = strlen(digits) / 2;
    AUTO_FREE char *decoded = allocate(size + 1);
    return copy_string(size > 0 && parse_hex(digits, decoded, size) ? decoded : secret);
}

struct token *token_with_secret(const char *secret) {
    struct digest digest = digest_of_string(secret);
    if (!token_with_digest(&digest)) {
        AUTO_FREE char *unwrapped = secret_unwrapped(secret);
        digest = digest_of_string(unwrapped);
        explicit_bzero(unwrapped, strlen(unwrapped));
    }
    return token_with_digest(&digest);
}

struct token *token_with_id(const char *id) {
    LIST_FOR_EACH (struct token, token, &all, link)
        if (equal(token->id, id))
            return token;
    return NULL;
}

/* One that is in use stays, so that a reload can still revoke it. */
static void make_room_among_admitted(void) {
    size_t count = 0;
    LIST_FOR_EACH (struct token, token, &admitted, link)
        count++;
    LIST_FOR_EACH (struct token, token, &admitted, link) {
        if (count < ADMITTED_MAX && !token_has_expired(token))
            break;
        if (token->references == 1 || token_has_expired(token)) {
            forget(token);
            count--;
        }
    }
}

struct token *token_admit(const char *secret, json_t *identity) {
    const struct digest digest = digest_of_string(secret);
    const json_t *names = json_object_get(identity, "tenants");
    if (token_with_digest(&digest))
        return token_with_digest(&digest);
    make_room_among_admitted();
    struct token *token = NEW(struct token);
    *token = (struct token){digest,
                            .references = 1,
                            .role = role_named(json_get_string(identity, "role")),
                            .row = json_incref(identity),
                            .tenants = json_object(),
                            .expires = MAX(json_get_integer(identity, "expires_s"), 1) * SECOND};
    snprintf(token->id, sizeof token->id, "%s", json_get_string(identity, "id"));
    for (size_t i = 0; i < json_array_size(names); i++)
        json_object_set_new(token->tenants, json_string_value(json_array_get(names, i)),
                            json_true());
    if (!tsearch(token, &table, by_digest))
        abort();
    list_append(&admitted, &token->link);
    return token;
}

bool token_is_admitted(const struct token *token) {
    return json_object_get(token->row, "expires_s") != NULL;
}

const struct link *tokens_admitted(void) {
    return &admitted;
}

void tokens_forget_admitted(void) {
    LIST_FOR_EACH (struct token, token, &admitted, link)
        forget(token);
}

static struct token visitor = {.references = 1, .id = "anonymous", .role = ROLE_TENANT};

struct token *token_for_visitor(void) {
    return token_ref(&visitor);
}

bool token_is_visitors(const struct token *token) {
    return token == &visitor;
}

struct token *token_ref(struct token *token) {
    token->references++;
    return token;
}

void token_unref(struct token *token) {
    if (!token || --token->references > 0)
        return;
    json_decref(token->row);
    json_decref(token->tenants);
    free(token);
}

bool token_has_expired(const struct token *token) {
    return token->expires && wall_now() >= token->expires;
}

struct tenant *token_tenant(const struct token *token, const char *name) {
    struct tenant *tenant = tenant_find(name);
    return tenant && (token->role == ROLE_ADMIN || json_get_bool(token->tenants, tenant->name) ||
                      json_get_integer(token->tenants, tenant->name) == tenant->number)
               ? tenant
               : NULL;
}

json_t *token_tenant_names(const struct token *token) {
    json_t *names = json_array(), *number;
    const char *name;
    json_object_foreach (token->tenants, name, number)
        if (token_tenant(token, name))
            json_array_append_new(names, json_string(name));
    return names;
}

json_t *token_describe(const struct token *token) {
    return json_pack("{s:s, s:s?, s:s, s:o, s:o, s:o}", "id", token->id, "name",
                     json_get_string(token->row, "name"), "role", role_names[token->role],
                     "tenants", token_tenant_names(token), "created_at",
                     json_time_or_null(json_get_integer(token->row, "created")), "expires_at",
                     json_time_or_null(token->expires));
}
