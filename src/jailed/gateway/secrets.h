/* The session's secrets, and the swapping of placeholders for them. */
#pragma once

#include "lib/egress/http.h"
#include "lib/egress/mask.h"
#include "lib/json.h"

/* With "name", "placeholder", "value", "header", "hosts", and perhaps "methods", "paths",
 * "query" and "inject". */
void secrets_put(const json_t *secret);
/* The others are no longer swapped in, but still masked. */
void secrets_keep_only(const json_t *names);

/* Whether any is, or lately was, for that host. */
bool secrets_concern(const char *host, unsigned port);
void secrets_add_to_mask(const char *host, struct mask *mask);

/* One request over verified TLS. */
struct swap {
    const char *host;
    unsigned port;
    const struct http_head *request;
    struct mask *mask;    /* learns any new form that a secret is sent in */
    const char *withheld; /* why a placeholder stayed as it was, or NULL */
};

/* Appends the field's value, with the secrets that it may carry. */
void secrets_swap(struct swap *swap, const struct http_field *field, struct buffer *output);

/* The same for the request's target. */
void secrets_swap_in_query(struct swap *swap, struct buffer *output);

/* The headers that the gateway sets by itself, in place of the guest's: each name in lower case,
 * with the name of its secret. */
json_t *secrets_to_inject(const struct swap *swap);
void secrets_inject(const char *name, struct buffer *output);
