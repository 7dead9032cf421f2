#include "services/broker/service.h"

#include "lib/text.h"
#include "mayfly/egress_protocol.h"

#define TOKEN_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~+/=!|:"

CURL *service_open(const json_t *grant, const char *url) {
    return fetch_open(url, json_get_string(grant, "roots"));
}

int service_fetch_token(const json_t *grant, json_t **ret_answer, struct failure *failure) {
    AUTO_FETCH CURL *curl = service_open(grant, json_get_string(grant, "token_url"));
    AUTO_BUFFER struct buffer form = {0}, text = {0};
    const char *scope = json_get_string(grant, "oauth_scope") ?: "";
    form_add(&form, "grant_type", "client_credentials");
    if (*scope)
        form_add(&form, "scope", scope);
    int status = fetch_token(curl, json_get_string(grant, "client_id"),
                             json_get_string(grant, "secret"), &form, &text, failure);
    if (status < 0)
        return fail_within(failure, "the scope's token cannot be had");

    AUTO_JSON json_t *answer = json_loadb(text.data ?: "", text.size, 0, NULL);
    const char *token = json_get_string(answer, "access_token") ?: "";
    if (status != 200 || !*token || strlen(token) > SECRET_BYTES_MAX ||
        !has_only(token, TOKEN_CHARS))
        return fail(failure, -EACCES, "the scope's token server gave no token, with status %d",
                    status);
    *ret_answer = json_incref(answer);
    return 0;
}
