#include "lib/rules.h"

#include <ctype.h>

#include "lib/address.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define LABEL_CHARS_MAX 63

/* A last label that begins with a digit makes it an address, in one spelling or another. */
bool host_is_plain(const char *host) {
    struct address address;
    if (strlen(host) > HOST_CHARS_MAX || !has_only(host, LOWER_CASE_AND_DIGITS "-_."))
        return false;
    for (const char *label = host;;) {
        size_t size = strcspn(label, ".");
        if (size == 0 || size > LABEL_CHARS_MAX)
            return false;
        if (!label[size])
            return !isdigit((unsigned char)*label) || address_parse(host, &address);
        label += size + 1;
    }
}

bool host_make_plain(char *host) {
    size_t size = strlen(lower_case(host));
    if (size > 0 && host[size - 1] == '.')
        host[size - 1] = '\0';
    return host_is_plain(host);
}

const char *domain_find(json_t *domains, const char *host) {
    void *found = json_object_iter_at(domains, host);
    while (!found && (host = strchr(host, '.')))
        found = json_object_iter_at(domains, ++host);
    return json_object_iter_key(found);
}

/* Leaves the authority alone in `text`, and returns where it begins. */
static char *strip_url(char *text, uint64_t *port) {
    static const struct {
        const char *name;
        unsigned port;
    } schemes[] = {{"http", HTTP_PORT},
                   {"ws", HTTP_PORT},
                   {"https", HTTPS_PORT},
                   {"wss", HTTPS_PORT},
                   {"ssh", 22}};
    char *separator = strstr(text, "://"),
         *authority = separator ? separator + strlen("://") : text;
    if (separator)
        *separator = '\0';
    for (size_t i = 0; separator && i < ARRAY_SIZE(schemes); i++)
        if (equal(text, schemes[i].name))
            *port = schemes[i].port;
    authority[strcspn(authority, "/?#")] = '\0';
    return strchr(authority, '@') ? strrchr(authority, '@') + 1 : authority;
}

/* Returns what is wrong with it, or NULL. */
static const char *parse_rule(const char *written, json_t **ret_rule) {
    AUTO_FREE char *copy = lower_case(copy_string(written + strspn(written, " \t")));
    for (size_t end = strlen(copy); end > 0 && isspace((unsigned char)copy[end - 1]);)
        copy[--end] = '\0';
    struct range range;
    if (range_parse(copy, &range) && strpbrk(copy, "/:"))
        return "is a range or an IPv6 address; name a host";

    uint64_t port = 0;
    char *rest = strip_url(copy, &port), *host = strsep(&rest, ":");
    if (rest && (!parse_number(rest, 10, &port) || port == 0 || port > UINT16_MAX))
        return "has no port from 1 to 65535 after its colon";
    char *name = after_prefix(host, "*.") ? host + strlen("*.") : host;
    if (!equal(host, "*") &&
        (!host_make_plain(name) || (name != host && range_parse(name, &range))))
        return "is not HOST, *.DOMAIN or *; write a name that is not ASCII in its xn-- form";
    *ret_rule = port ? json_sprintf("%s:%lu", host, port) : json_string(host);
    return NULL;
}

json_t *words_of(const char *list) {
    AUTO_FREE char *copy = copy_string(list);
    json_t *words = json_array();
    char *rest;
    for (char *word = strtok_r(copy, " ,", &rest); word; word = strtok_r(NULL, " ,", &rest))
        json_array_append_new(words, json_repaired_string(word));
    return words;
}

json_t *host_rules_parse(const json_t *written, struct failure *failure) {
    AUTO_JSON json_t *rules = json_array(), *seen = json_object();
    for (size_t i = 0; i < json_array_size(written); i++) {
        AUTO_JSON json_t *rule = NULL;
        const char *text = json_string_value(json_array_get(written, i)) ?: "",
                   *flaw = parse_rule(text, &rule);
        if (flaw) {
            /* A pasted URL may begin with a password. */
            fail(failure, -EINVAL, "\"%.100s\" %s", strchr(text, '@') ? strrchr(text, '@') : text,
                 flaw);
            return NULL;
        }
        if (!json_object_get(seen, json_string_value(rule)))
            json_array_append(rules, rule);
        json_object_set_new(seen, json_string_value(rule), json_true());
    }
    return json_incref(rules);
}

static unsigned port_of(const char *rule) {
    return strchr(rule, ':') ? strtoul(strchr(rule, ':') + 1, NULL, 10) : 0;
}

unsigned host_rule_split(const char *rule, char host[static HOST_CHARS_MAX + 1]) {
    snprintf(host, HOST_CHARS_MAX + 1, "%.*s", (int)strcspn(rule, ":"), rule);
    return port_of(rule);
}

/* `host` may itself begin with "*.", and then stands for all below that domain. */
static bool rule_has(const char *rule, const char *host, unsigned port) {
    size_t size = strcspn(rule, ":"), host_size = strlen(host);
    if (*rule == '*'
            ? host_size < size || memcmp(host + host_size - (size - 1), rule + 1, size - 1) != 0
            : host_size != size || memcmp(host, rule, size) != 0)
        return false;
    unsigned own = port_of(rule);
    return port == ANY_PORT || (own ? port == own : port == HTTP_PORT || port == HTTPS_PORT);
}

const char *host_rules_match(const json_t *rules, const char *host, unsigned port) {
    const char *found = NULL;
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const char *rule = json_string_value(json_array_get(rules, i)) ?: "";
        if (!rule_has(rule, host, port))
            continue;
        if (*rule != '*' || rule[1] == '.')
            return rule;
        found = rule;
    }
    return found;
}

bool host_rules_cover(const json_t *rules, const char *rule) {
    char host[HOST_CHARS_MAX + 1];
    unsigned port = host_rule_split(rule, host);
    return host_rules_match(rules, host, port ?: HTTP_PORT) &&
           host_rules_match(rules, host, port ?: HTTPS_PORT);
}

/* Servers differ in how they read these, so a path that has one could be any path. */
static bool is_ambiguous(const char *path) {
    static const char *const tricks[] = {"\\",  ";",   "//",  "/./", "/../", "%2e",
                                         "%5c", "%25", "%3b", "%00", "#"};
    AUTO_FREE char *enclosed =
        format_string("%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/");
    /* An escaped slash is common in a name, and does harm only beside a dot. */
    for (char *slash; (slash = strcasestr(enclosed, "%2f"));) {
        *slash = '/';
        memmove(slash + 1, slash + 3, strlen(slash + 3) + 1);
    }
    for (size_t i = 0; i < ARRAY_SIZE(tricks); i++)
        if (strcasestr(enclosed, tricks[i]))
            return true;
    return false;
}

static bool path_has(const char *rule, const char *path) {
    size_t size = strlen(rule);
    bool is_open = rule[size - 1] == '*' || rule[size - 1] == '/';
    size -= rule[size - 1] == '*';
    return strncmp(rule, path, size) == 0 && (is_open || !path[size] || path[size] == '/');
}

const char *request_rules_check(const json_t *limits, const char *method, const char *target) {
    const json_t *methods = json_object_get(limits, "methods"),
                 *paths = json_object_get(limits, "paths");
    if (methods && !json_lists(methods, method))
        return "the method is not among those that are allowed";
    if (!paths)
        return NULL;
    AUTO_FREE char *path = format_string("%.*s", (int)strcspn(target, "?"), target);
    if (*path != '/' || is_ambiguous(path))
        return "the path has dot segments, doubled slashes, or escapes that could hide them";
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (path_has(json_string_value(json_array_get(paths, i)), path))
            return NULL;
    return "the path is not among those that are allowed";
}

bool is_http_token(const char *text) {
    return *text && has_only(text, HTTP_TOKEN_CHARS);
}

const char *request_rules_flaw(const json_t *limits) {
    const json_t *methods = json_object_get(limits, "methods"),
                 *paths = json_object_get(limits, "paths");
    for (size_t i = 0; i < json_array_size(methods); i++)
        if (!is_http_token(json_string_value(json_array_get(methods, i))))
            return "each of the methods must be a word such as GET";
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        if (*path != '/' || strcspn(path, "*?") + 1 < strlen(path))
            return "each of the paths must begin with a slash, have no query, and have a * only at "
                   "its end";
    }
    return NULL;
}

unsigned url_destination(const char *url, char host[static HOST_CHARS_MAX + 1]) {
    bool is_secure = strncasecmp(url, "https://", strlen("https://")) == 0;
    if (!is_secure && strncasecmp(url, "http://", strlen("http://")) != 0)
        return 0;
    for (const unsigned char *each = (const unsigned char *)url; *each; each++)
        if (*each <= ' ' || *each > '~' || *each == '\\')
            return 0;
    const char *start = strchr(url, ':') + strlen("://");
    AUTO_FREE char *authority = format_string("%.*s", (int)strcspn(start, "/?#"), start);
    char *port = authority;
    const char *name = strsep(&port, ":");
    uint64_t number = is_secure ? HTTPS_PORT : HTTP_PORT;
    if (strlen(name) > HOST_CHARS_MAX || (port && !parse_number(port, 10, &number)))
        return 0;
    memcpy(host, name, strlen(name) + 1);
    return host_make_plain(host) && number <= UINT16_MAX ? number : 0;
}

bool url_is_confidential(const char *url) {
    char host[HOST_CHARS_MAX + 1];
    return url_destination(url, host) &&
           (strncasecmp(url, "https:", strlen("https:")) == 0 || equal(host, "localhost") ||
            (after_prefix(host, "127.") && has_only(host, "0123456789.")));
}
