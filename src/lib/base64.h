/* Base64, over OpenSSL. */
#pragma once

#include <stdbool.h>

#include "lib/buffer.h"

/* Both leave a terminator that the size does not count. */
void append_base64(struct buffer *text, const void *data, size_t size);
bool append_unbase64(struct buffer *data, const char *text);
