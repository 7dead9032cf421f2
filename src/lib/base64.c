#include "lib/base64.h"

#include <openssl/evp.h>
#include <string.h>

void append_base64(struct buffer *text, const void *data, size_t size) {
    char *room = buffer_reserve(text, 4 * DIVIDE_UP(size, 3) + 1);
    text->size += EVP_EncodeBlock((unsigned char *)room, data, (int)size);
}

/* OpenSSL counts the padding as zeros. */
bool append_unbase64(struct buffer *data, const char *text) {
    size_t encoded = strlen(text), padding = encoded - strcspn(text, "=");
    char *room = buffer_reserve(data, encoded + 1);
    int size = EVP_DecodeBlock((unsigned char *)room, (const unsigned char *)text, (int)encoded);
    if (size < 0 || padding > MIN((size_t)size, 2))
        return false;
    data->size += size - padding;
    room[size - padding] = '\0';
    return true;
}
