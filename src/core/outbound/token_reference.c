#include "core/outbound/token_reference.h"

#include "core/db/sealing.h"
#include "core/outbound/oidc.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/text.h"

static struct digest_text sign(const char *purpose, const char *text) {
    AUTO_FREE char *claim = format_string("%s 1.%s.%s", purpose, text, oidc_fingerprint().text);
    return format_digest(sign_claim(claim));
}

static char *write_reference(const char *id, uint64_t expires_s, uint64_t tenant) {
    AUTO_FREE char *text = format_string("%s_%lu_%lu", id, expires_s, tenant);
    return format_string("%s_%.16s", text, sign("reference", text).text);
}

char *token_reference(const struct token *token, const struct tenant *tenant) {
    return token_is_admitted(token)
               ? write_reference(token->id, token->expires / SECOND, tenant ? tenant->number : 0)
               : copy_string(token->id);
}

struct token *token_with_reference(const char *reference) {
    if (!after_prefix(reference, OIDC_ID_PREFIX))
        return token_with_id(reference);
    AUTO_FREE char *copy = copy_string(after_prefix(reference, OIDC_ID_PREFIX));
    char *rest = copy;
    AUTO_FREE char *id = format_string(OIDC_ID_PREFIX "%s", strsep(&rest, "_"));
    const char *expiry = strsep(&rest, "_"), *owner = strsep(&rest, "_");
    uint64_t expires_s, number;
    if (!rest || !parse_number(expiry, 10, &expires_s) || !parse_number(owner, 10, &number))
        return NULL;
    AUTO_FREE char *expected = write_reference(id, expires_s, number);
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link) {
        if ((uint64_t)tenant->number != number || !equal(expected, reference))
            continue;
        AUTO_JSON json_t *identity = json_pack("{s:s, s:[s], s:I}", "id", id, "tenants",
                                               tenant->name, "expires_s", (json_int_t)expires_s);
        /* Under a secret that no caller has. */
        return token_admit(sign("admission", reference).text, identity);
    }
    return NULL;
}
