#include "core/http/server/url.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "lib/utf8.h"

bool url_match(const char *pattern, const char *path, struct url_match *ret_match) {
    struct url_match match = {0};
    while (*pattern == '/') {
        size_t wanted = strcspn(++pattern, "/");
        bool is_rest = wanted >= 2 && pattern[wanted - 2] == '*';
        if (*path == '/')
            path++;
        else if (!is_rest || *path != '\0')
            return false;

        size_t given = is_rest ? strlen(path) : strcspn(path, "/");
        if (*pattern == '{' && (given > 0 || is_rest)) {
            match.parameters[match.count].start = path;
            match.parameters[match.count++].size = given;
        } else if (given != wanted || memcmp(pattern, path, given) != 0) {
            return false;
        }
        pattern += wanted;
        path += given;
    }
    *ret_match = match;
    return equal(path, "") || equal(path, "/");
}

const char *url_decode(const char *text, size_t size, char **ret_decoded) {
    AUTO_FREE char *decoded = allocate(size + 1);
    size_t length = 0;
    for (size_t i = 0; i < size; i++, length++) {
        decoded[length] = text[i];
        if (text[i] != '%')
            continue;
        if (size - i < 3 || !parse_hex((char[]){text[i + 1], text[i + 2], 0}, decoded + length, 1))
            return "has a % without two hexadecimal digits; write a percent sign as %25";
        i += 2;
    }
    if (strlen(decoded) != length)
        return "has a NUL character";
    if (!utf8_is_valid(decoded, length))
        return "is not UTF-8";
    *ret_decoded = decoded;
    decoded = NULL;
    return NULL;
}
