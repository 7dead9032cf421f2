#include "services/storage/s3.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/digest.h"
#include "lib/io.h"
#include "lib/random.h"
#include "lib/text.h"
#include "services/storage/credentials.h"
#include "services/storage/s3_xml.h"

#define TRIES 5
#define FIRST_PAUSE (100 * MILLISECOND)
#define CONNECT_PATIENCE_S 5L
/* A try fails once it has been this slow for this long. */
#define SLOWEST_BYTES_PER_S 1024L
#define SLOW_PATIENCE_S 8L
#define VERSION_PAGES_MAX 100
#define REPLY_BYTES_MAX (8 * MIB)
#define PATH_CHARS LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_./"

struct exchange {
    const char *method, *name, *query;
    const struct buffer *body;
    bool is_new, is_of_version;
    size_t most;

    struct buffer reply;
    long status;
    curl_off_t length;
    bool has_versions; /* the bucket has kept what was removed */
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

static char *url_of(const struct exchange *exchange) {
    if (exchange->query && !exchange->is_of_version)
        return format_string("%s?%s", bucket, exchange->query);
    return format_string("%s/%s%s%s%s", bucket, key_prefix, exchange->name,
                         exchange->query ? "?" : "", exchange->query ?: "");
}

static CURLcode try_once(CURL *curl, const struct credentials *credentials,
                         struct exchange *exchange) {
    struct curl_slist *headers = headers_for(exchange, credentials->session_token);
    AUTO_FREE char *url = url_of(exchange);
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_PATIENCE_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, SLOWEST_BYTES_PER_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, SLOW_PATIENCE_S);
    if (*store_location.s3_ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, store_location.s3_ca_file);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, signing);
    curl_easy_setopt(curl, CURLOPT_USERNAME, credentials->access_key);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, credentials->secret_key);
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
    struct curl_header *marker;
    exchange->has_versions =
        curl_easy_header(curl, "x-amz-delete-marker", 0, CURLH_HEADER, -1, &marker) == CURLHE_OK &&
        equal(marker->value, "true");
    curl_slist_free_all(headers);
    return code;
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
    const char *cause = xml_take(&rest, "Code") ?: "";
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
        struct credentials credentials;
        if (credentials_get(&credentials, failure) < 0) {
            buffer_free(&exchange->reply);
            return failure->error;
        }
        code = try_once(curl, &credentials, exchange);
        /* Expired ones get a 400 or a 403, and the answer to a HEAD does not say why. */
        if (tries == 1 && code == CURLE_OK &&
            (exchange->status == 400 || exchange->status == 403)) {
            credentials_doubt(&credentials);
            continue;
        }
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

static int remove_object(const char *name, struct failure *failure);

/* Some servers ignore the header. Two daemons could then each make a tenant's key, and all that was
 * stored under the first would be lost. */
static int require_conditional_writes(struct failure *failure) {
    static atomic_bool are_honoured;
    if (are_honoured)
        return 0;
    char name[32] = "probes/";
    random_id(name + strlen(name), sizeof name - strlen(name));
    const struct buffer body = {name, strlen(name)};
    int result =
        perform(&(struct exchange){"PUT", name, .body = &body}, failure)
            ?: perform(&(struct exchange){"PUT", name, .body = &body, .is_new = true}, failure);
    remove_object(name, &(struct failure){0});
    if (result == 0)
        return fail(failure, -EHOSTUNREACH,
                    "the S3 server ignores If-None-Match, so it could lose a tenant's key. Use one "
                    "that has conditional writes");
    are_honoured = result == -EEXIST;
    return are_honoured ? 0 : result;
}

static int put(const char *name, const struct buffer *data, enum put_mode mode,
               struct failure *failure) {
    if (mode == PUT_NEW && require_conditional_writes(failure) < 0)
        return failure->error;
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
    for (const char *key; (key = xml_take(&xml, "Key"));) {
        const char *name = after_prefix(key, prefix);
        uint64_t size;
        if (!parse_number(xml_take(&xml, "Size") ?: "", 10, &size))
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
        query_add(&query, "list-type", "2");
        query_add(&query, "prefix", prefix);
        if (after)
            query_add(&query, "start-after", after);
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

/* Of the elements of that kind in a list of versions. Returns how many it has removed. A version
 * that is the latest was written after the removal, and stays. */
static int remove_listed(const char *name, const char *listing, const char *kind,
                         struct failure *failure) {
    AUTO_FREE char *opening = format_string("<%s>", kind), *closing = format_string("</%s>", kind),
                   *key = format_string("<Key>%s%s<", key_prefix, name);
    int count = 0;
    for (const char *end; (listing = strstr(listing, opening)) && (end = strstr(listing, closing));
         listing = end) {
        AUTO_FREE char *element = format_string("%.*s", (int)(end - listing), listing);
        if (!strstr(element, key) || (equal(kind, "Version") && strstr(element, "<IsLatest>true<")))
            continue;
        AUTO_BUFFER struct buffer query = {0};
        query_add(&query, "versionId", xml_take(&(char *){element}, "VersionId") ?: "null");
        int result =
            perform(&(struct exchange){"DELETE", name, query.data, .is_of_version = true}, failure);
        if (result < 0 && result != -ENOENT)
            return result;
        count++;
    }
    return count;
}

/* The name's own versions come first in its prefix. The markers go last, or one of those would be
 * the latest again. */
static int remove_versions(const char *name, struct failure *failure) {
    AUTO_FREE char *key = format_string("%s%s", key_prefix, name);
    AUTO_BUFFER struct buffer query = {0};
    query_add(&query, "prefix", key);
    query_add(&query, "versions", "");
    for (int pages = 0; pages < VERSION_PAGES_MAX; pages++) {
        struct exchange listing = {"GET", name, query.data, .most = REPLY_BYTES_MAX};
        if (perform(&listing, failure) < 0)
            return failure->error;
        const char *text = listing.reply.data;
        int count = text && strstr(text, "</ListVersionsResult>")
                        ? remove_listed(name, text, "Version", failure)
                              ?: remove_listed(name, text, "DeleteMarker", failure)
                        : fail(failure, -EBADMSG, "their list makes no sense");
        buffer_free(&listing.reply);
        if (count <= 0)
            return count;
    }
    return fail(failure, -EBUSY, "they do not go");
}

static int purge(const char *name, struct failure *failure) {
    struct exchange removal = {"DELETE", name};
    struct failure cause;
    int result = perform(&removal, failure);
    if (result < 0 && result != -ENOENT)
        return result;
    return removal.has_versions && remove_versions(name, &cause) < 0
               ? fail(failure, -EHOSTUNREACH,
                      "the bucket keeps earlier versions of %s: %.200s. Allow "
                      "s3:ListBucketVersions and s3:DeleteObjectVersion, and ask again",
                      name, cause.text)
               : 0;
}

static int flush(const char *folder, struct failure *failure) {
    return 0;
}

const struct object_store *s3_start(struct failure *failure) {
    static const struct object_store store = {get,   measure, put,           remove_object,    list,
                                              flush, purge,   .threads = 12, .is_remote = true};
    const char *url = store_location.s3_url, *name = path_in(url) + 1,
               *rest = name + strcspn(name, "/");
    bucket = format_string("%.*s", (int)(rest - url), url);
    rest += *rest == '/';
    key_prefix = format_string("%s%s", rest, *rest && rest[strlen(rest) - 1] != '/' ? "/" : "");
    signing = format_string("aws:amz:%s:s3", store_location.s3_region);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK &&
        pthread_key_create(&handles, curl_easy_cleanup) == 0)
        return &store;
    fail(failure, -EIO, "libcurl does not start");
    return NULL;
}
