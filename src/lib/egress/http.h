/* Reading HTTP/1.1 (RFC 9112), strictly: whatever two servers could read differently is refused.
 * What is read here is always written out afresh, never passed on as it came. */
#pragma once

#include <stdbool.h>

#include "lib/buffer.h"

#define HTTP_HEAD_BYTES_MAX (64 * KIB)
#define HTTP_FIELDS_MAX 200

struct http_field {
    const char *name, *value;
};

struct http_head {
    char *text;                  /* which the rest point into */
    const char *method, *target; /* of a request */
    unsigned status;             /* of a response */
    const char *reason;
    bool is_version_1_0;
    struct http_field fields[HTTP_FIELDS_MAX];
    size_t field_count;
};

enum http_body_state {
    BODY_DONE,
    BODY_COUNTED,
    BODY_UNTIL_CLOSE,
    BODY_CHUNK_SIZE,
    BODY_CHUNK_DATA,
    BODY_CHUNK_END,
    BODY_TRAILERS,
};

struct http_body {
    enum http_body_state state;
    uint64_t left;
};

/* Consumes a head and returns 1; or 0 if it is not whole yet; or -EBADMSG. Free it in any case. */
int http_head_take(struct buffer *input, bool is_request, struct http_head *head);
void http_head_free(struct http_head *head);
#define AUTO_HEAD __attribute__((cleanup(http_head_free)))

/* The first of that name, or NULL. */
const char *http_field(const struct http_head *head, const char *name);
size_t http_field_count(const struct http_head *head, const char *name);
/* Whether any field of that name has the word in its list. */
bool http_field_lists(const struct http_head *head, const char *name, const char *word);
/* `names` has each between spaces, in lower case. */
bool http_name_is_among(const char *name, const char *names);
/* One about a single connection, or about framing. */
bool http_is_hop_by_hop(const char *name);
/* One that could bring a credential back in a form that no mask would know. */
bool http_could_hide_secret(const char *name);
/* One that makes some servers take another method or path than the request's. */
bool http_overrides_request(const char *name);

/* A response whose body is compressed. */
bool http_is_encoded(const struct http_head *head);

/* For a message that can have a body. Fails with -EBADMSG. */
int http_body_begin(struct http_body *body, const struct http_head *head);
/* Consumes the next piece, which lasts until `input` grows. Returns its size; or zero if more input
 * is needed or the body is done; or -EBADMSG. Trailers are dropped. */
ssize_t http_body_take(struct http_body *body, struct buffer *input, const char **ret_piece);

/* An empty piece adds nothing. */
void http_append_chunk(struct buffer *output, const char *piece, size_t size);
#define HTTP_LAST_CHUNK "0\r\n\r\n"
/* A whole response of our own, after which the connection closes. */
void http_append_refusal(struct buffer *output, unsigned status, const char *why);
