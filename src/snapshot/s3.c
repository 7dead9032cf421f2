#include "snapshot/s3.h"

#include <curl/curl.h>
#include <pthread.h>
#include <sys/param.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "snapshot/settings.h"

#define TRIES 5
#define FIRST_PAUSE (100 * MILLISECOND)
#define CONNECT_PATIENCE_S 5L
/* A try fails once it has been this slow for this long. */
#define SLOWEST_BYTES_PER_S 1024L
#define SLOW_PATIENCE_S 8L
#define REPLY_BYTES_MAX (8 * MIB)
#define PATH_CHARS LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_./"

struct exchange {
    const char *method, *name, *query;
    const struct buffer *body;
    bool is_new;
    size_t most;

    struct buffer reply;
    long status;
    curl_off_t length;
};

static char *bucket, *key_prefix, *signing;
/* Each thread keeps a handle, and with it a connection. */
static pthread_key_t handles;

static const char *path_in(const char *url) {
    const char *host = after_prefix(url, "https://") ?: after_prefix(url, "http://");
    return host && !strpbrk(host, "@?# ") && *host != '/' ? strchr(host, '/') : NULL;
}

int s3_check_url(const char *url, struct failure *failure) {
    const char *path = path_in(url);
    return path && path[1] && !strstr(path, "//") && has_only(path, PATH_CHARS)
               ? 0
               : fail(failure, -EINVAL,
                      "[snapshots] s3_url: expected https://HOST/BUCKET, and perhaps /PREFIX, in "
                      "letters, digits and \"-_.\"");
}

static size_t receive(char *data, size_t one, size_t size, void *userdata) {
    struct exchange *exchange = userdata;
    buffer_append(&exchange->reply, data, size);
    return exchange->reply.size > MAX(exchange->most, REPLY_BYTES_MAX) ? 0 : size;
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *name,
                                     const char *value) {
    AUTO_FREE char *line = format_string("%s: %s", name, value);
    return curl_slist_append(headers, line) ?: headers;
}

static struct curl_slist *headers_for(const struct exchange *exchange, const char *session_token) {
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    if (exchange->body)
        hasher_add(&hasher, exchange->body->data, exchange->body->size);
    struct curl_slist *headers =
        add_header(NULL, "x-amz-content-sha256", format_digest(hasher_end(&hasher)).text);
    if (exchange->body)
        headers = add_header(headers, "Content-Type", "application/octet-stream");
    if (exchange->is_new)
        headers = add_header(headers, "If-None-Match", "*");
    return *session_token ? add_header(headers, "x-amz-security-token", session_token) : headers;
}

static CURLcode try_once(CURL *curl, struct exchange *exchange) {
    struct store_secrets secrets;
    store_secrets(&secrets);
    struct curl_slist *headers = headers_for(exchange, secrets.session_token);
    AUTO_FREE char *url = exchange->query
                              ? format_string("%s?%s", bucket, exchange->query)
                              : format_string("%s/%s%s", bucket, key_prefix, exchange->name);
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_PATIENCE_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, SLOWEST_BYTES_PER_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, SLOW_PATIENCE_S);
    if (*store_settings()->s3_ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, store_settings()->s3_ca_file);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, signing);
    curl_easy_setopt(curl, CURLOPT_USERNAME, secrets.access_key);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, secrets.secret_key);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, exchange->method);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)equal(exchange->method, "HEAD"));
    if (exchange->body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)exchange->body->size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, exchange->body->data ?: "");
    }
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);

    buffer_free(&exchange->reply);
    CURLcode code = curl_easy_perform(curl);
    *buffer_reserve(&exchange->reply, 1) = '\0';
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &exchange->status);
    curl_easy_getinfo(curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &exchange->length);
    curl_slist_free_all(headers);
    return code;
}

/* The text of the next element of that name, which it ends in place; or NULL. */
static char *take_element(char **rest, const char *name) {
    AUTO_FREE char *tag = format_string("<%s>", name);
    char *start = *rest ? strstr(*rest, tag) : NULL;
    if (!start)
        return NULL;
    *rest = start + strlen(tag);
    return strsep(rest, "<");
}

/* 409 is a conditional write that met another. */
static bool may_pass(const struct exchange *exchange) {
    long status = exchange->status;
    return status >= 500 || status == 429 || status == 408 || status == 409 ||
           (status == 400 && strstr(exchange->reply.data, "RequestTimeout"));
}

static int judge(struct exchange *exchange, CURLcode code, struct failure *failure) {
    if (code == CURLE_WRITE_ERROR || (code == CURLE_OK && exchange->status == 200 &&
                                      exchange->most && exchange->reply.size > exchange->most))
        return fail(failure, -EFBIG, "%s is too large", exchange->name);
    if (code != CURLE_OK)
        return fail(failure, -EHOSTUNREACH, "S3 does not answer: %s", curl_easy_strerror(code));
    if (exchange->status / 100 == 2)
        return 0;
    char *rest = exchange->reply.data;
    const char *cause = take_element(&rest, "Code") ?: "";
    int error = exchange->status == 404 && !equal(cause, "NoSuchBucket") ? -ENOENT
                : exchange->status == 412                                ? -EEXIST
                                                                         : -EHOSTUNREACH;
    return fail(failure, error, "S3 answers %s %s with %ld %.40s", exchange->method, exchange->name,
                exchange->status, cause);
}

/* Each request may be repeated. Frees the reply, unless it succeeds and has a limit. */
static int perform(struct exchange *exchange, struct failure *failure) {
    CURL *curl = pthread_getspecific(handles) ?: curl_easy_init();
    if (!curl || pthread_setspecific(handles, curl) != 0)
        return fail(failure, -EHOSTUNREACH, "libcurl does not start");
    CURLcode code;
    for (unsigned tries = 1;; tries++) {
        code = try_once(curl, exchange);
        if (tries == TRIES || code == CURLE_WRITE_ERROR ||
            (code == CURLE_OK && !may_pass(exchange)))
            break;
        uint32_t jitter, pause = FIRST_PAUSE << (tries - 1);
        random_bytes(&jitter, sizeof jitter);
        usleep(pause + jitter % pause);
    }
    int result = judge(exchange, code, failure);
    if (result < 0 || !exchange->most)
        buffer_free(&exchange->reply);
    return result;
}

static int get(const char *name, size_t most, struct buffer *data, struct failure *failure) {
    struct exchange exchange = {"GET", name, .most = most};
    int result = perform(&exchange, failure);
    buffer_append(data, exchange.reply.data, exchange.reply.size);
    buffer_free(&exchange.reply);
    return result;
}

static int64_t measure(const char *name, struct failure *failure) {
    struct exchange exchange = {"HEAD", name};
    return perform(&exchange, failure) ?: MAX(exchange.length, 0);
}

static int put(const char *name, const struct buffer *data, enum put_mode mode,
               struct failure *failure) {
    return perform(&(struct exchange){"PUT", name, .body = data, .is_new = mode == PUT_NEW},
                   failure);
}

static int remove_object(const char *name, struct failure *failure) {
    int result = perform(&(struct exchange){"DELETE", name}, failure);
    return result == -ENOENT ? 0 : result;
}

/* A name with an entity in it is none of ours. */
bool s3_read_listing(char *xml, const char *prefix, object_visitor *visit, void *userdata,
                     char **ret_last) {
    if (!xml || !strstr(xml, "</ListBucketResult>"))
        return false;
    bool has_more = strstr(xml, "<IsTruncated>true<");
    const char *last = NULL;
    for (const char *key; (key = take_element(&xml, "Key"));) {
        const char *name = after_prefix(key, prefix);
        uint64_t size;
        if (!parse_number(take_element(&xml, "Size") ?: "", 10, &size))
            return false;
        if (!name || !has_only(name, PATH_CHARS))
            continue;
        last = key;
        if (*name && !strchr(name, '/'))
            visit(userdata, name, size);
    }
    if (has_more && !last)
        return false;
    *ret_last = has_more ? copy_string(last) : NULL;
    return true;
}

static void add_parameter(struct buffer *query, const char *name, const char *value) {
    char *escaped = curl_easy_escape(NULL, value, 0);
    buffer_printf(query, "%s%s=%s", query->size > 0 ? "&" : "", name, escaped ?: "");
    curl_free(escaped);
}

/* Before release 8.3, libcurl signs a query as it is: so it is sorted and escaped here.
 * Release 8.14 signs a plus as a space, and a continuation token may have one: so each page starts
 * after a key.
 */
static int list(const char *folder, object_visitor *visit, void *userdata,
                struct failure *failure) {
    AUTO_FREE char *prefix = format_string("%s%s/", key_prefix, folder), *next = NULL;
    do {
        AUTO_BUFFER struct buffer query = {0};
        AUTO_FREE char *after = next;
        next = NULL;
        add_parameter(&query, "list-type", "2");
        add_parameter(&query, "prefix", prefix);
        if (after)
            add_parameter(&query, "start-after", after);
        struct exchange exchange = {"GET", folder, query.data, .most = REPLY_BYTES_MAX};
        if (perform(&exchange, failure) < 0)
            return failure->error = -EHOSTUNREACH;
        bool is_good = s3_read_listing(exchange.reply.data, prefix, visit, userdata, &next);
        buffer_free(&exchange.reply);
        if (!is_good || (after && next && strcmp(next, after) <= 0))
            return fail(failure, -EHOSTUNREACH, "S3's list of %s makes no sense", folder);
    } while (next);
    return 0;
}

static int flush(const char *folder, struct failure *failure) {
    return 0;
}

const struct object_store *s3_start(struct failure *failure) {
    static const struct object_store store = {get,  measure, put,           remove_object,
                                              list, flush,   .threads = 12, .is_remote = true};
    const char *url = store_settings()->s3_url, *name = path_in(url) + 1,
               *rest = name + strcspn(name, "/");
    bucket = format_string("%.*s", (int)(rest - url), url);
    rest += *rest == '/';
    key_prefix = format_string("%s%s", rest, *rest && rest[strlen(rest) - 1] != '/' ? "/" : "");
    signing = format_string("aws:amz:%s:s3", store_settings()->s3_region);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK &&
        pthread_key_create(&handles, curl_easy_cleanup) == 0)
        return &store;
    fail(failure, -EIO, "libcurl does not start");
    return NULL;
}
