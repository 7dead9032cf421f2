#include "services/broker/service.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"

#define CONNECT_TIMEOUT_S 15L
#define TOKEN_TIMEOUT_S 30L
#define TOKEN_ANSWER_MAX (64 * KIB)
#define TOKEN_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~+/=!|:"

/* The folder of roots is read one file at a time, as they are needed; the bundle would be read
 * whole. */
CURL *service_open(const json_t *grant, const char *url) {
    const char *roots = json_get_string(grant, "roots");
    CURL *curl = curl_easy_init();
    if (!curl)
        abort();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(curl, CURLOPT_CAPATH, "/etc/ssl/certs");
    if (roots)
        curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB,
                         (&(struct curl_blob){(char *)roots, strlen(roots), CURL_BLOB_COPY}));
    return curl;
}

static size_t collect(char *data, size_t one, size_t size, void *userdata) {
    struct buffer *text = userdata;
    buffer_append(text, data, size);
    return text->size <= TOKEN_ANSWER_MAX ? size : 0;
}

static char *escape(const char *text) {
    char *escaped = curl_easy_escape(NULL, text, 0), *copy = copy_string(escaped ?: "");
    curl_free(escaped);
    return copy;
}

int service_fetch_token(const json_t *grant, json_t **ret_answer, struct failure *failure) {
    CURL *curl = service_open(grant, json_get_string(grant, "token_url"));
    AUTO_FREE char *scope = escape(json_get_string(grant, "oauth_scope") ?: ""),
                   *id = escape(json_get_string(grant, "client_id")),
                   *secret = escape(json_get_string(grant, "secret")),
                   *form = format_string("grant_type=client_credentials%s%s",
                                         *scope ? "&scope=" : "", scope);
    AUTO_BUFFER struct buffer text = {0};
    char accept[] = "Accept: application/json";
    struct curl_slist fields = {accept};
    curl_easy_setopt(curl, CURLOPT_USERNAME, id);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, secret);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, form);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, &fields);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, TOKEN_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &text);
    CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    if (code != CURLE_OK)
        return fail(failure, -EIO, "the scope's token cannot be had: %s", curl_easy_strerror(code));

    AUTO_JSON json_t *answer = json_loadb(text.data ?: "", text.size, 0, NULL);
    const char *token = json_get_string(answer, "access_token") ?: "";
    if (status != 200 || !*token || strlen(token) > SECRET_BYTES_MAX ||
        !has_only(token, TOKEN_CHARS))
        return fail(failure, -EACCES, "the scope's token server gave no token, with status %ld",
                    status);
    *ret_answer = json_incref(answer);
    return 0;
}
