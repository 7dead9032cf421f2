/* UTF-8 as RFC 3629 has it: no overlong forms, no surrogates, nothing past U+10FFFF. */
#pragma once

#include <stdbool.h>

#include "lib/buffer.h"

bool utf8_is_valid(const char *data, size_t size);

/* How many bytes at the end (0 to 3) begin a character that more bytes could complete. */
size_t utf8_unfinished(const char *data, size_t size);

/* How many bytes at the start (0 to 3) continue a character that began earlier. */
size_t utf8_leftover(const char *data, size_t size);

/* Appends the text with U+FFFD for each bad sequence. Returns whether there was none. */
bool utf8_repair(struct buffer *text, const char *data, size_t size);
