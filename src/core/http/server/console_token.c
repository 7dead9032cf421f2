#include "core/http/server/console_token.h"

#include "core/db/sealing.h"
#include "core/outbound/oidc.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/text.h"

/* mfc_EXPIRY.SUBJECT.SIGNATURE. The subject is a token's id, or an identity in base64. */
#define PREFIX "mfc_"
#define TOKEN_ID_PREFIX "tok_"

/* An identity's rights came from the providers' rules, and go when those change. */
static struct digest sign(uint64_t expires_s, const char *subject) {
    AUTO_FREE char *claim =
        format_string("console 1.%lu.%s.%s", expires_s, subject,
                      after_prefix(subject, TOKEN_ID_PREFIX) ? "" : oidc_fingerprint().text);
    return sign_claim(claim);
}

static json_t *make(const char *subject, uint64_t expires) {
    return json_sprintf(PREFIX "%lu.%s.%s", expires / SECOND, subject,
                        format_digest(sign(expires / SECOND, subject)).text);
}

json_t *console_token_for_identity(const json_t *identity, uint64_t expires) {
    AUTO_JSON json_t *kept = json_pack("{s:I}", "expires_s", (json_int_t)(expires / SECOND));
    AUTO_BUFFER struct buffer subject = {0};
    json_copy_members(kept, identity, "id name role tenants");
    AUTO_FREE char *text = json_to_string(kept);
    append_base64(&subject, text, strlen(text));
    return make(subject.data, expires);
}

json_t *console_token_for(const struct token *token, uint64_t expires) {
    return token_is_admitted(token) ? console_token_for_identity(token->row, expires)
                                    : make(token->id, expires);
}

uint64_t console_token_expiry(const char *secret) {
    const char *rest = after_prefix(secret, PREFIX);
    return rest ? MIN(strtoull(rest, NULL, 10), UINT64_MAX / SECOND) * SECOND : UINT64_MAX;
}

struct token *console_token_behind(const char *secret) {
    AUTO_FREE char *copy = copy_string(after_prefix(secret, PREFIX) ?: "");
    char *signature = copy;
    const char *time = strsep(&signature, "."), *subject = strsep(&signature, ".");
    uint64_t expires_s;
    if (!signature || !parse_number(time, 10, &expires_s) || wall_now() / SECOND >= expires_s)
        return NULL;
    AUTO_JSON json_t *made = make(subject, expires_s * SECOND);
    const struct digest given = digest_of_string(secret),
                        expected = digest_of_string(json_string_value(made) ?: "");
    if (!digest_equal(&given, &expected))
        return NULL;
    if (after_prefix(subject, TOKEN_ID_PREFIX))
        return token_with_id(subject);
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *identity =
        append_unbase64(&text, subject) ? json_loadb(text.data, text.size, 0, NULL) : NULL;
    return identity ? token_admit(secret, identity) : NULL;
}
