/* Reading what a client sends in a URL or a header. */
#pragma once

#include <stdbool.h>

#include "lib/macros.h"

struct url_match {
    struct {
        const char *start;
        size_t size;
    } parameters[2];
    size_t count;
};

/* `pattern` is a route's. A final slash in the path makes no difference. */
bool url_match(const char *pattern, const char *path, struct url_match *ret_match);

/* Decodes %XX into a string to free. Returns NULL, or what is wrong with the text. */
const char *url_decode(const char *text, size_t size, char **ret_decoded);
