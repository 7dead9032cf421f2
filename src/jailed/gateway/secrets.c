#include "jailed/gateway/secrets.h"

#include <ctype.h>
#include <strings.h>

#include "jailed/gateway/meter.h"
#include "lib/allocate.h"
#include "lib/base64.h"
#include "lib/cleanup.h"
#include "lib/rules.h"
#include "lib/text.h"
#include "mayfly/egress_protocol.h"

#define BASIC "Basic "
/* A header such as "X-Version: 2" is no credential, and to mask it would garble every reply. */
#define MASKED_INJECTION_MIN 8

/* By name; and in an array, earlier forms of them, whose values a server may still remember. */
static json_t *current, *retired;

static void retire(json_t *secret) {
    retired = retired ?: json_array();
    json_array_append(retired, secret);
    if (json_array_size(retired) > SECRETS_MAX)
        json_array_remove(retired, 0);
}

void secrets_put(const json_t *order) {
    const char *name = json_get_string(order, "name");
    AUTO_JSON json_t *secret = json_deep_copy(order);
    current = current ?: json_object();
    if (!json_equal(json_object_get(current, name), secret) && json_object_get(current, name))
        retire(json_object_get(current, name));
    json_object_set(current, name, secret);
}

void secrets_keep_only(const json_t *names) {
    const char *name;
    json_t *secret;
    void *next;
    json_object_foreach_safe (current, next, name, secret) {
        if (json_object_get(names, name))
            continue;
        retire(secret);
        json_object_del(current, name);
    }
}

static bool is_for(const json_t *secret, const char *host, unsigned port) {
    return host_rules_match(json_object_get(secret, "hosts"), host, port) != NULL;
}

static json_t *all_for(const char *host, unsigned port) {
    json_t *found = json_array(), *secret;
    const char *name;
    json_object_foreach (current, name, secret)
        if (is_for(secret, host, port))
            json_array_append(found, secret);
    for (size_t i = 0; i < json_array_size(retired); i++)
        if (is_for(json_array_get(retired, i), host, port))
            json_array_append(found, json_array_get(retired, i));
    return found;
}

bool secrets_concern(const char *host, unsigned port) {
    AUTO_JSON json_t *found = all_for(host, port);
    return json_array_size(found) > 0;
}

void secrets_add_to_mask(const char *host, struct mask *mask) {
    AUTO_JSON json_t *found = all_for(host, ANY_PORT);
    for (size_t i = 0; i < json_array_size(found); i++) {
        const json_t *secret = json_array_get(found, i);
        const char *value = json_get_string(secret, "value"), *last_word = strrchr(value, ' ');
        /* A server may repeat the token of "Bearer TOKEN" by itself. */
        if (last_word && strlen(last_word + 1) >= MASKED_INJECTION_MIN &&
            json_get_bool(secret, "inject"))
            value = last_word + 1;
        if (!json_get_bool(secret, "inject") || strlen(value) >= MASKED_INJECTION_MIN)
            mask_add(mask, value, json_get_string(secret, "placeholder"));
    }
}

static const char *find_objection(const struct swap *swap, const json_t *secret,
                                  const char *header) {
    if (!is_for(secret, swap->host, swap->port))
        return "this host is not among the secret's";
    if (strcasecmp(header, json_get_string(secret, "header")) != 0)
        return "the secret belongs in another header";
    return request_rules_check(secret, swap->request->method, swap->request->target);
}

/* Only its first appearance, so that a request cannot be made to grow without bound. */
static bool swap_in(struct swap *swap, const char *header, struct buffer *text) {
    bool has_swapped = false;
    const char *name;
    json_t *secret;
    json_object_foreach (current, name, secret) {
        const char *placeholder = json_get_string(secret, "placeholder");
        const char *found = strstr(text->data, placeholder);
        const char *objection = found ? find_objection(swap, secret, header) : NULL;
        swap->withheld = objection ?: swap->withheld;
        if (!found || objection)
            continue;
        struct buffer swapped = {0};
        buffer_printf(&swapped, "%.*s%s%s", (int)(found - text->data), text->data,
                      json_get_string(secret, "value"), found + strlen(placeholder));
        buffer_free(text);
        *text = swapped;
        has_swapped = true;
        meter_note_use(name);
    }
    return has_swapped;
}

void secrets_swap(struct swap *swap, const struct http_field *field, struct buffer *output) {
    AUTO_BUFFER struct buffer text = {0}, encoded = {0};
    const char *given =
        strncasecmp(field->value, BASIC, strlen(BASIC)) == 0 ? field->value + strlen(BASIC) : NULL;
    if (given && append_unbase64(&text, given + strspn(given, " ")) &&
        swap_in(swap, field->name, &text)) {
        append_base64(&encoded, text.data, text.size);
        mask_add(swap->mask, encoded.data, given);
        buffer_printf(output, BASIC "%s", encoded.data);
        return;
    }
    buffer_free(&text);
    buffer_printf(&text, "%s", field->value);
    swap_in(swap, field->name, &text);
    buffer_append(output, text.data, text.size);
}

/* In a parameter such as "q" or "title", a server would keep or transform it. */
static bool may_carry(const json_t *secret, const char *parameter) {
    static const char *const words[] = {"key",  "token", "secret", "auth",
                                        "pass", "sig",   "appid",  "credential"};
    const char *named = json_get_string(secret, "query");
    for (size_t i = 0; !named && i < ARRAY_SIZE(words); i++)
        if (strcasestr(parameter, words[i]))
            return true;
    return equal(named, parameter);
}

static void append_percent_encoded(struct buffer *output, const char *text) {
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        buffer_printf(output, isalnum(*byte) || strchr("-._~", *byte) ? "%c" : "%%%02X", *byte);
}

/* `used` has the names of those that are in the query already, since each goes in only once. */
static const char *value_for(struct swap *swap, const char *parameter, const char *given,
                             json_t *used) {
    const char *name;
    json_t *secret;
    json_object_foreach (current, name, secret) {
        const char *placeholder = json_get_string(secret, "placeholder");
        if (!strstr(given, placeholder) || json_object_get(used, name))
            continue;
        const char *objection = find_objection(swap, secret, json_get_string(secret, "header"))
                                    ?: !equal(given, placeholder)
                                       ? "in a query, it must be a parameter's whole value"
                                   : !may_carry(secret, parameter)
                                       ? "the secret's \"query\" does not name this parameter"
                                       : NULL;
        swap->withheld = objection ?: swap->withheld;
        if (objection)
            continue;
        json_object_set_new(used, name, json_true());
        meter_note_use(name);
        return json_get_string(secret, "value");
    }
    return NULL;
}

void secrets_swap_in_query(struct swap *swap, struct buffer *output) {
    AUTO_FREE char *target = copy_string(swap->request->target);
    AUTO_JSON json_t *used = json_object();
    char *rest = target;
    buffer_printf(output, "%s", strsep(&rest, "?"));
    for (char mark = '?', *given; (given = strsep(&rest, "&")); mark = '&') {
        const char *parameter = strsep(&given, "=");
        const char *value = given ? value_for(swap, parameter, given, used) : NULL;
        buffer_printf(output, "%c%s%s%s", mark, parameter, given ? "=" : "",
                      value || !given ? "" : given);
        append_percent_encoded(output, value ?: "");
    }
}

json_t *secrets_to_inject(const struct swap *swap) {
    json_t *headers = json_object(), *secret;
    const char *name;
    json_object_foreach (current, name, secret) {
        AUTO_FREE char *header = lower_case(copy_string(json_get_string(secret, "header")));
        if (json_get_bool(secret, "inject") && !find_objection(swap, secret, header))
            json_object_set_new(headers, header, json_string(name));
    }
    return headers;
}

void secrets_inject(const char *name, struct buffer *output) {
    const json_t *secret = json_object_get(current, name);
    buffer_printf(output, "%s: %s\r\n", json_get_string(secret, "header"),
                  json_get_string(secret, "value"));
    meter_note_use(name);
}
