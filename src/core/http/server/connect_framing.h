/* The framing of the Connect protocol's streams: a byte of flags, four of size, and JSON. */
#pragma once

#include "lib/failure.h"
#include "lib/json.h"

#define CONNECT_HEADER_BYTES 5
#define CONNECT_STREAM_TYPE "application/connect+json"

/* Both take the reference. */
void connect_append(struct buffer *text, json_t *message);
void connect_append_last(struct buffer *text, json_t *trailer);

/* Narrows a body that is exactly one message, not compressed, to its JSON. */
int connect_unwrap(struct buffer *body, struct failure *failure);
