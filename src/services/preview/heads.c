#include "services/preview/heads.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/rules.h"
#include "lib/text.h"
#include "mayfly/preview_protocol.h"
#include "services/preview/settings.h"

#define SECRET_CHARS_MAX 256
#define SECRET_CHARS LOWER_CASE_AND_DIGITS "_."

/* With this prefix, a browser takes it from the preview's own host alone. */
static const char *cookie_name(void) {
    return settings.is_https ? "__Host-" PREVIEW_SECRET_NAME : PREVIEW_SECRET_NAME;
}

/* From PORT-SESSION.DOMAIN, perhaps with a port. A session to free, or NULL. */
static char *session_in(const char *authority, unsigned *ret_port) {
    AUTO_FREE char *copy = copy_string(authority);
    char *rest = copy, *host = strsep(&rest, ":");
    uint64_t port;
    if (!has_only(rest ?: "", "0123456789") || !host_make_plain(host))
        return NULL;
    char *session = strsep(&host, "."), *number = strsep(&session, "-");
    if (!equal(host, settings.domain) || !session || !*session || *number == '0' ||
        !parse_number(number, 10, &port) || port > UINT16_MAX)
        return NULL;
    *ret_port = port;
    return copy_string(session);
}

/* Copies a list of NAME=VALUE without that name. Returns its last value, to free; or NULL. */
static char *take_pair(const char *list, const char *separator, const char *name,
                       struct buffer *others) {
    AUTO_FREE char *copy = copy_string(list), *start = format_string("%s=", name);
    char *found = NULL;
    bool is_first = true;
    for (char *rest = copy, *pair; (pair = strsep(&rest, (char[]){*separator, '\0'}));) {
        pair += strspn(pair, " ");
        if (after_prefix(pair, start)) {
            free(found);
            found = copy_string(after_prefix(pair, start));
        } else {
            buffer_printf(others, "%s%s", is_first ? "" : separator, pair);
            is_first = false;
        }
    }
    return found;
}

static void read_target(struct preview_request *asked) {
    const char *target = asked->head.target, *query = strchr(target, '?');
    AUTO_BUFFER struct buffer others = {0};
    asked->new_secret = query ? take_pair(query + 1, "&", PREVIEW_SECRET_NAME, &others) : NULL;
    asked->target = asked->new_secret
                        ? format_string("%.*s%s", (int)(query - target) + !!others.size, target,
                                        others.size ? others.data : "")
                        : copy_string(target);
}

/* A browser adds the cookie whichever page asks, and another session's page is hostile. */
static char *secret_in_cookie(const struct preview_request *asked) {
    const char *origin = http_field(&asked->head, "Origin"),
               *authority = strstr(origin ?: "", "://");
    AUTO_FREE char *asker =
        authority ? session_in(authority + strlen("://"), &(unsigned){0}) : NULL;
    AUTO_BUFFER struct buffer unused = {0};
    return !origin || equal(asker, asked->session)
               ? take_pair(http_field(&asked->head, "Cookie") ?: "", "; ", cookie_name(), &unused)
               : NULL;
}

static bool read_credential(struct preview_request *asked) {
    AUTO_FREE char *cookie = secret_in_cookie(asked);
    const char *secret = asked->new_secret ?: http_field(&asked->head, PREVIEW_SECRET_HEADER),
               *e2b = secret ? NULL : http_field(&asked->head, E2B_TRAFFIC_HEADER),
               *shown = secret ?: e2b ?: cookie ?: "";
    asked->authorization = format_string("%s%s", e2b ? PREVIEW_E2B_SCHEME : PREVIEW_SCHEME, shown);
    return strlen(shown) <= SECRET_CHARS_MAX && has_only(shown, SECRET_CHARS);
}

unsigned preview_request_read(struct preview_request *asked, const char **ret_text) {
    const struct http_head *head = &asked->head;
    const char *host = http_field(head, "Host") ?: "";
    asked->session = http_field_count(head, "Host") == 1 ? session_in(host, &asked->port) : NULL;
    bool is_health_check = !asked->session && equal(head->target, "/healthz");
    if (!asked->session || *head->target != '/') {
        *ret_text = is_health_check ? "ok" : "this is not the address of a preview";
        return is_health_check ? 200 : 404;
    }
    asked->origin = lower_case(format_string("http%s://%s", settings.is_https ? "s" : "", host));
    asked->is_for_core = asked->port == E2B_COMMANDS_PORT || asked->port == E2B_INTERPRETER_PORT;
    asked->wants_upgrade = !asked->is_for_core && http_field_lists(head, "Upgrade", "websocket");
    read_target(asked);
    *ret_text = "the preview's secret is damaged";
    return read_credential(asked) ? 0 : 401;
}

void preview_request_free(struct preview_request *asked) {
    http_head_free(&asked->head);
    free(asked->session);
    free(asked->origin);
    free(asked->target);
    free(asked->authorization);
    free(asked->new_secret);
    *asked = (struct preview_request){0};
}

void append_tunnel_request(struct buffer *output, const struct preview_request *asked) {
    buffer_printf(output,
                  "GET " PREVIEW_ROUTE "/%s/%u HTTP/1.1\r\nHost: core\r\nAuthorization: %s\r\n"
                  "Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n",
                  asked->session, asked->port, asked->authorization);
}

bool preview_request_is_navigation(const struct preview_request *asked) {
    return asked->new_secret && equal(asked->head.method, "GET") && !asked->wants_upgrade &&
           strstr(http_field(&asked->head, "Accept") ?: "", "text/html");
}

/* The first form also works in a frame of another site. Browsers take it only over TLS. */
static void append_cookie(struct buffer *output, const struct preview_request *asked) {
    buffer_printf(output, "Set-Cookie: %s=%s; Path=/; HttpOnly; %s\r\n", cookie_name(),
                  asked->new_secret,
                  settings.is_https ? "Secure; SameSite=None; Partitioned" : "SameSite=Lax");
}

void append_redirect(struct buffer *output, const struct preview_request *asked) {
    buffer_printf(output, "HTTP/1.1 302 Found\r\nLocation: %s%s\r\n", asked->origin, asked->target);
    append_cookie(output, asked);
    buffer_printf(output,
                  "Cache-Control: no-store\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
}

/* What follows the origin in a URL; NULL if that has another. */
static const char *after_origin(const char *url, const char *origin) {
    const char *rest = after_prefix(url, origin);
    return rest && strchr("/?#", *rest) ? rest : NULL;
}

static void append_request_field(struct buffer *output, const struct preview_request *asked,
                                 const char *name, const char *value) {
    AUTO_BUFFER struct buffer cookies = {0};
    const char *rest = after_origin(value, asked->origin);
    if (http_name_is_among(name, " cookie ")) {
        free(take_pair(value, "; ", cookie_name(), &cookies));
        if (cookies.size > 0)
            buffer_printf(output, "%s: %s\r\n", name, cookies.data);
    } else if (rest && http_name_is_among(name, " origin referer ")) {
        AUTO_FREE char *origin = asked->keeps_host
                                     ? copy_string(asked->origin)
                                     : format_string("http://localhost:%u", asked->port);
        bool has_secret = strstr(rest, PREVIEW_SECRET_NAME "=");
        buffer_printf(output, "%s: %s%.*s\r\n", name, origin,
                      (int)strcspn(rest, has_secret ? "?" : ""), rest);
    } else {
        buffer_printf(output, "%s: %s\r\n", name, value);
    }
}

static bool is_withheld(const struct preview_request *asked, const char *name) {
    return http_is_hop_by_hop(name) ||
           http_name_is_among(name,
                              " host mayfly-preview e2b-sandbox-id e2b-sandbox-port forwarded "
                              "x-forwarded-host x-forwarded-port x-forwarded-proto ") ||
           (asked->is_for_core ? strncasecmp(name, "Mayfly-", strlen("Mayfly-")) == 0
                               : strcasecmp(name, E2B_TRAFFIC_HEADER) == 0);
}

void append_request_head(struct buffer *output, const struct preview_request *asked) {
    const struct http_head *head = &asked->head;
    buffer_printf(output, "%s %s HTTP/1.%d\r\n", head->method, asked->target,
                  !head->is_version_1_0);
    if (asked->keeps_host)
        buffer_printf(output, "Host: %s\r\nX-Forwarded-Proto: http%s\r\n", http_field(head, "Host"),
                      settings.is_https ? "s" : "");
    else
        buffer_printf(output, "Host: localhost:%u\r\n", asked->port);
    if (asked->is_for_core)
        buffer_printf(output, E2B_SESSION_HEADER ": %s\r\n" E2B_PORT_HEADER ": %u\r\n",
                      asked->session, asked->port);
    for (const struct http_field *field = head->fields; field < head->fields + head->field_count;
         field++)
        if (!is_withheld(asked, field->name))
            append_request_field(output, asked, field->name, field->value);
    buffer_printf(output, asked->wants_upgrade ? "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                                               : "Connection: close\r\n");
}

/* With a Domain, it would be sent to every other preview too. */
static void append_guests_cookie(struct buffer *output, const char *value) {
    AUTO_FREE char *copy = copy_string(value);
    char *rest = copy, *pair = strsep(&rest, ";");
    if (strstr(pair, PREVIEW_SECRET_NAME))
        return;
    buffer_printf(output, "Set-Cookie: %s", pair);
    for (const char *attribute; (attribute = strsep(&rest, ";"));)
        if (strncasecmp(attribute + strspn(attribute, " \t"), "domain", strlen("domain")) != 0)
            buffer_printf(output, ";%s", attribute);
    buffer_printf(output, "\r\n");
}

static const char *after_own_address(const struct preview_request *asked, const char *url) {
    AUTO_FREE char *by_name = format_string("http://localhost:%u", asked->port),
                   *by_address = format_string("http://127.0.0.1:%u", asked->port);
    return after_origin(url, by_name) ?: after_origin(url, by_address);
}

/* Clear-Site-Data would clear the cookies of the whole domain. */
void append_response_head(struct buffer *output, const struct preview_request *asked,
                          const struct http_head *response) {
    buffer_printf(output, "HTTP/1.1 %u %s\r\n", response->status, response->reason);
    for (size_t i = 0; i < response->field_count; i++) {
        const char *name = response->fields[i].name, *value = response->fields[i].value;
        if (strcasecmp(name, "Set-Cookie") == 0)
            append_guests_cookie(output, value);
        else if (strcasecmp(name, "Location") == 0 && after_own_address(asked, value))
            buffer_printf(output, "%s: %s%s\r\n", name, asked->origin,
                          after_own_address(asked, value));
        else if (!http_is_hop_by_hop(name) &&
                 !http_name_is_among(name, " alt-svc clear-site-data "))
            buffer_printf(output, "%s: %s\r\n", name, value);
    }
    if (asked->new_secret && !asked->is_for_core && response->status != 100)
        append_cookie(output, asked);
}
