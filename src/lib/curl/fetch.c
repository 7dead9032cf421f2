#include "lib/curl/fetch.h"

#include <string.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"

#define CONNECT_TIMEOUT_S 15L
#define TOKEN_TIMEOUT_S 30L
#define TOKEN_ANSWER_MAX (64 * KIB)

struct collection {
    struct buffer *body;
    size_t most;
};

/* The folder of roots is read one file at a time, as they are needed; the bundle would be read
 * whole. */
CURL *fetch_open(const char *url, const char *roots) {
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

void fetch_close(CURL **curl) {
    curl_easy_cleanup(*curl);
}

struct curl_slist *fields_add(struct curl_slist *fields, const char *name, const char *value) {
    AUTO_FREE char *line =
        *value ? format_string("%s: %s", name, value) : format_string("%s;", name);
    return curl_slist_append(fields, line);
}

void fields_free(struct curl_slist **fields) {
    curl_slist_free_all(*fields);
}

static size_t collect(char *data, size_t one, size_t size, void *userdata) {
    const struct collection *collection = userdata;
    if (!collection->body)
        return size;
    buffer_append(collection->body, data, size);
    return collection->body->size <= collection->most ? size : 0;
}

int fetch_run(CURL *curl, long timeout_s, struct buffer *body, size_t most,
              struct failure *failure) {
    struct collection collection = {body, most};
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, timeout_s);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &collection);
    CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (code == CURLE_WRITE_ERROR)
        return fail(failure, -EFBIG, "its answer has more than %zu bytes", most);
    return code == CURLE_OK ? (int)status : fail(failure, -EIO, "%s", curl_easy_strerror(code));
}

static char *escape(const char *text) {
    char *escaped = curl_easy_escape(NULL, text, 0), *copy = copy_string(escaped ?: "");
    curl_free(escaped);
    return copy;
}

void form_add(struct buffer *form, const char *name, const char *value) {
    AUTO_FREE char *escaped = escape(value);
    buffer_printf(form, "%s%s=%s", form->size ? "&" : "", name, escaped);
}

int fetch_token(CURL *curl, const char *client_id, const char *secret, struct buffer *form,
                struct buffer *answer, struct failure *failure) {
    AUTO_FREE char *user = escape(client_id), *password = escape(secret ?: "");
    AUTO_FIELDS struct curl_slist *fields = fields_add(NULL, "Accept", "application/json");
    if (secret) {
        curl_easy_setopt(curl, CURLOPT_USERNAME, user);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, password);
    } else {
        form_add(form, "client_id", client_id);
    }
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, form->data);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fields);
    return fetch_run(curl, TOKEN_TIMEOUT_S, answer, TOKEN_ANSWER_MAX, failure);
}
