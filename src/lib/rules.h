/* Lists of hosts, and of the requests that may carry a credential.
 *
 * A host rule is HOST, *.DOMAIN or *, and perhaps :PORT. Without a port it means 80 and 443.
 * *.DOMAIN is any depth below the domain, but not the domain. Lists are arrays of rules that have
 * been made plain. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

#define HOST_CHARS_MAX 253
#define ANY_PORT 0
#define HTTP_PORT 80
#define HTTPS_PORT 443
#define HTTP_TOKEN_CHARS \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

/* In lower case, with no final dot; a dotted IPv4 address is one too. */
bool host_is_plain(const char *host);
/* In place, for letter case and a final dot. Returns whether it is then plain. */
bool host_make_plain(char *host);

/* The key in `domains` that is the host, or a domain above it; or NULL. */
const char *domain_find(json_t *domains, const char *host);

/* From rules as people write them, URLs included. No rule is repeated. NULL on failure. */
json_t *host_rules_parse(const json_t *written, struct failure *failure);
/* A rule's host part, and its port or zero. */
unsigned host_rule_split(const char *rule, char host[static HOST_CHARS_MAX + 1]);
/* The first of them that has the host, but that a lone * comes last; or NULL. */
const char *host_rules_match(const json_t *rules, const char *host, unsigned port);
/* The host and the port of an http or https URL without a password. Zero if it is no such URL. */
unsigned url_destination(const char *url, char host[static HOST_CHARS_MAX + 1]);
/* Whether what is sent to that URL is kept from the network: it is https, or on loopback. */
bool url_is_confidential(const char *url);
/* From a list in the config, which has spaces or commas between them. */
json_t *words_of(const char *list);
/* Whether all that `rule` allows is allowed by `rules`. */
bool host_rules_cover(const json_t *rules, const char *rule);

/* `limits` may have "methods" and "paths". A path has itself and all below it; with a final *,
 * whatever begins with the rest. Returns why the request is outside them, or NULL. */
const char *request_rules_check(const json_t *limits, const char *method, const char *target);
/* Returns what is wrong with such limits, or NULL. */
const char *request_rules_flaw(const json_t *limits);
/* A method, or the name of a header. */
bool is_http_token(const char *text);
