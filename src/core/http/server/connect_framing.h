/* The framing of the Connect protocol's streams: a byte of flags, four of size, and JSON. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

#define CONNECT_STREAM_TYPE "application/connect+json"

/* Both take the reference. */
void connect_append(struct buffer *text, json_t *message);
void connect_append_last(struct buffer *text, json_t *trailer);

/* Points to the text of a stream's first message, which stays in the stream. Returns 1;
 * or 0 if it is not whole yet; or -EINVAL if it has flags or is over `most` bytes. */
int connect_peek(const struct buffer *stream, size_t most, struct buffer *ret_text);

/* Narrows a body that is exactly one message, not compressed, to its JSON. */
int connect_unwrap(struct buffer *body, struct failure *failure);
