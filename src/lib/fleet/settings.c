#include "lib/fleet/settings.h"

#include <curl/curl.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"

#define FILE_BYTES_MAX MIB

#define BLANKS " \t\r\n"

static const struct fleet_settings *current;
static struct fleet_files current_files;
static json_t *endpoints;

static bool is_origin(const char *text) {
    const char *rest = after_prefix(text, "http://") ?: after_prefix(text, "https://");
    CURLU *url = curl_url();
    bool is_good = rest && !strpbrk(rest, "/?#@") && curl_url_set(url, CURLUPART_URL, text, 0) == 0;
    curl_url_cleanup(url);
    return is_good;
}

static json_t *split_endpoints(const char *text) {
    json_t *list = json_array();
    AUTO_FREE char *copy = lower_case(copy_string(text));
    for (char *rest = copy, *word; (word = strsep(&rest, " \t,"));)
        if (*word)
            json_array_append_new(
                list, json_repaired(word, strlen(word) - (word[strlen(word) - 1] == '/')));
    return list;
}

static int read_named(const char *key, const char *path, struct buffer *text,
                      struct failure *failure) {
    int result = *path ? read_file(path, FILE_BYTES_MAX, text) : 0;
    return result < 0 ? fail_because(failure, result, "[fleet] %s: cannot read %s", key, path) : 0;
}

static int read_key(const char *path, struct digest *ret_key, struct failure *failure) {
    AUTO_BUFFER struct buffer text = {0};
    if (read_named("key", path, &text, failure) < 0)
        return failure->error;
    char *word = text.data + strspn(text.data, "\xef\xbb\xbf" BLANKS);
    word[strcspn(word, BLANKS)] = '\0';
    return parse_hex(lower_case(word), ret_key, sizeof *ret_key)
               ? 0
               : fail(failure, -EINVAL, "%s: expected a key, as `openssl rand -hex 32` makes it",
                      path);
}

int fleet_files_read(const struct fleet_settings *settings, bool is_member,
                     struct fleet_files *files, struct failure *failure) {
    AUTO_JSON json_t *list = split_endpoints(settings->etcd);
    if (!*settings->etcd)
        return 0;
    bool is_good = json_array_size(list) > 0 && json_array_size(list) <= ENDPOINTS_MAX;
    for (size_t i = 0; i < json_array_size(list); i++)
        is_good &= is_origin(json_string_value(json_array_get(list, i)));
    if (!is_good)
        return fail(failure, -EINVAL,
                    "[fleet] etcd: expected up to %d URLs such as https://10.0.0.2:2379",
                    ENDPOINTS_MAX);
    if (!*settings->etcd_certificate != !*settings->etcd_key)
        return fail(failure, -EINVAL,
                    "[fleet]: set both etcd_certificate and etcd_key, or neither");
    if (is_member && !is_origin(settings->url))
        return fail(failure, -EINVAL,
                    "[fleet] url: expected where the other hosts reach this one, such as "
                    "https://10.0.1.7:7411, with no path");
    if (is_member && !*settings->key)
        return fail(failure, -EINVAL,
                    "[fleet] key: name the file with the key that all hosts share");
    return (is_member ? read_key(settings->key, &files->key, failure) : 0)
               ?: read_named("ca_file", settings->ca_file, &files->roots, failure)
               ?: read_named("etcd_certificate", settings->etcd_certificate, &files->certificate,
                             failure)
               ?: read_named("etcd_key", settings->etcd_key, &files->private_key, failure);
}

void fleet_files_free(struct fleet_files *files) {
    buffer_free(&files->roots);
    buffer_free(&files->certificate);
    buffer_free(&files->private_key);
}

void fleet_adopt(const struct fleet_settings *settings, struct fleet_files *files) {
    if (current && !fleet_is_on()) {
        fleet_files_free(files);
        return;
    }
    files->key = current ? current_files.key : files->key;
    current = settings;
    fleet_files_free(&current_files);
    current_files = *files;
    *files = (struct fleet_files){0};
    json_decref(endpoints);
    endpoints = split_endpoints(settings->etcd);
}

const struct fleet_settings *fleet_settings(void) {
    return current;
}

const struct fleet_files *fleet_files(void) {
    return &current_files;
}

bool fleet_is_on(void) {
    return json_array_size(endpoints) > 0;
}

const json_t *fleet_endpoints(void) {
    return endpoints;
}

struct digest fleet_secret(const char *purpose) {
    struct hasher hasher;
    hasher_begin(&hasher, &current_files.key);
    hasher_add_string(&hasher, purpose);
    return hasher_end(&hasher);
}
