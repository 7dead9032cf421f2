#include "core/tenant/token_records.h"

#include <fcntl.h>
#include <string.h>

#include "core/db/audit.h"
#include "lib/io.h"
#include "lib/json.h"
#include "lib/log.h"
#include "lib/random.h"

#define SECRET_PREFIX "mf_"
#define ID_PREFIX "tok_"
#define SECRET_MIN_CHARS 16
#define SECRET_MAX_CHARS 255

static void (*on_loaded)(const struct failure *failure);

/* A tenant sees the records of a token that is its own alone. */
static struct audit_entry entry_for(const char *kind, const char *actor, const char *id,
                                    const struct token_plan *plan) {
    json_t *names = json_array(), *number;
    const char *name, *only = NULL;
    json_object_foreach (plan->tenants, name, number) {
        json_array_append_new(names, json_string(name));
        only = json_array_size(names) == 1 ? name : NULL;
    }
    return (struct audit_entry){
        kind, actor, only,
        .details = json_pack("{s:s, s:s*, s:s, s:o, s:o}", "token_id", id, "name", plan->name,
                             "role", role_names[plan->role], "tenants", names, "expires_at",
                             json_time_or_null(plan->expires))};
}

/* A row is the database's. No token goes, and none that is revoked comes back. */
static void apply_token(struct transaction *transaction, const char *digest, const json_t *row) {
    if (row)
        transaction_add_watched(
            transaction,
            "INSERT OR IGNORE INTO tokens VALUES (iif(?3, ?2 ->> 'created', NULL), ?2 ->> 'id', ?1,"
            " ?2 ->> 'role', ?2 ->> 'tenants', ?2 ->> 'name', 0, ?2 ->> 'created',"
            " nullif(?2 ->> 'expires', 0), ?2 ->> 'revoked') ON CONFLICT (digest) DO UPDATE SET"
            " id = excluded.id, number = iif(?3, excluded.created, number), created = "
            "excluded.created,"
            " revoked = coalesce(revoked, excluded.revoked) RETURNING *",
            json_pack("[s, O, i]", digest, row, shared_is_on()), tokens_adopt_rows);
}

static json_t *export_tokens(void) {
    struct failure unused;
    AUTO_JSON json_t *found = database_query_now(
        "SELECT * FROM tokens WHERE revoked IS NULL OR is_from_file", NULL, &unused);
    json_t *rows = json_object();
    for (size_t i = 0; i < json_array_size(found); i++)
        json_object_set(rows, json_get_string(json_array_get(found, i), "digest"),
                        json_array_get(found, i));
    return rows;
}

/* The token in a host's file changes while the host is stopped. */
static bool is_news(const json_t *own, const json_t *shared) {
    return !shared || (json_object_get(own, "revoked") && !json_object_get(shared, "revoked"));
}

const struct shared_table tokens_table = {"tokens", apply_token, export_tokens, is_news};

static json_t *new_row(const struct token_plan *plan) {
    char id[TOKEN_ID_CAPACITY] = ID_PREFIX;
    random_id(id + strlen(id), sizeof id - strlen(id));
    return json_pack("{s:s, s:s, s:O, s:s*, s:I, s:I}", "id", id, "role", role_names[plan->role],
                     "tenants", plan->tenants, "name", plan->name, "created",
                     (json_int_t)wall_now(), "expires", (json_int_t)plan->expires);
}

static json_t *revoked_row(const struct token *token) {
    json_t *row = json_copy(token->row);
    json_object_set_new(row, "revoked", json_integer((json_int_t)wall_now()));
    return row;
}

static struct audit_entry entry_for_revoking(const struct token *token, const char *actor) {
    const struct token_plan plan = {token->role, token->tenants,
                                    json_get_string(token->row, "name"), token->expires};
    return entry_for("token.revoked", actor, token->id, &plan);
}

static void make_secret(char secret[static TOKEN_SECRET_CAPACITY]) {
    random_id(stpcpy(secret, SECRET_PREFIX), TOKEN_SECRET_CAPACITY - strlen(SECRET_PREFIX));
}

void token_create(const struct token_plan *plan, const char *actor,
                  char secret[static TOKEN_SECRET_CAPACITY], query_callback *callback,
                  void *userdata) {
    make_secret(secret);
    json_t *row = new_row(plan);
    shared_put(CHANGES({&tokens_table, format_digest(digest_of_string(secret)).text, row}),
               entry_for("token.created", actor, json_get_string(row, "id"), plan), callback,
               userdata);
}

void token_revoke(const struct token *token, const char *actor, query_callback *callback,
                  void *userdata) {
    shared_put(CHANGES({&tokens_table, format_digest(token->digest).text, revoked_row(token)}),
               entry_for_revoking(token, actor), callback, userdata);
}

static int read_first_token(const char *path, struct digest *ret_digest, struct failure *failure) {
    char text[SECRET_MAX_CHARS + 1];
    int result = read_text(AT_FDCWD, path, text, sizeof text);
    if (result == -ENOENT) {
        make_secret(text);
        memcpy(text + strlen(text), "\n", sizeof "\n");
        result = replace_file(path, text, strlen(text), 0600);
    }
    if (result < 0)
        return fail_because(failure, result, "cannot read or make %s", path);

    /* An operator may have written the file, in any editor. */
    char *secret = text + strspn(text, "\xef\xbb\xbf \t\r\n");
    secret[strcspn(secret, " \t\r\n")] = '\0';
    if (strlen(secret) < SECRET_MIN_CHARS)
        return fail(failure, -EINVAL,
                    "%s holds fewer than %d characters. Remove it to get a new token", path,
                    SECRET_MIN_CHARS);
    *ret_digest = digest_of_string(secret);
    explicit_bzero(text, sizeof text);
    return 0;
}

static void on_first_token_stored(void *unused, json_t *rows, const struct failure *failure) {
    on_loaded(failure);
}

static void replace_first_token(const char *path, struct digest digest) {
    struct transaction *transaction = transaction_new_durable();
    LIST_FOR_EACH (struct token, token, tokens_all(), link) {
        if (!json_get_integer(token->row, "is_from_file"))
            continue;
        AUTO_JSON json_t *row = revoked_row(token);
        apply_token(transaction, format_digest(token->digest).text, row);
        audit_add(transaction, entry_for_revoking(token, ACTOR_SYSTEM));
    }
    AUTO_JSON json_t *none = json_object();
    const struct token_plan plan = {ROLE_ADMIN, none, path};
    AUTO_JSON json_t *row = new_row(&plan);
    apply_token(transaction, format_digest(digest).text, row);
    transaction_add(transaction, "UPDATE tokens SET is_from_file = 1 WHERE digest = ?",
                    json_pack("[s]", format_digest(digest).text));
    audit_add(transaction,
              entry_for("token.created", ACTOR_SYSTEM, json_get_string(row, "id"), &plan));
    transaction_commit(transaction, on_first_token_stored, NULL);
}

void tokens_load(const char *path, void (*loaded)(const struct failure *failure)) {
    struct failure failure;
    struct digest digest = {0};
    on_loaded = loaded;
    AUTO_JSON json_t *rows =
        read_first_token(path, &digest, &failure) < 0
            ? NULL
            : database_query_now(
                  "SELECT * FROM tokens WHERE revoked IS NULL OR digest = ? ORDER BY number",
                  json_pack("[s]", format_digest(digest).text), &failure);
    size_t count = json_array_size(rows);
    tokens_adopt_rows(rows);
    LIST_FOR_EACH (struct token, token, tokens_all(), link)
        count--;
    /* Of the rows, only the file's own can be a revoked one. */
    if (rows && count > 0)
        log_warning("the token in %s is revoked. Remove the file to get a new one", path);
    if (!rows || count > 0 || token_with_digest(&digest))
        loaded(rows ? NULL : &failure);
    else
        replace_first_token(path, digest);
}
