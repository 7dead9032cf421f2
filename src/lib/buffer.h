/* A queue of bytes: appended at the end, consumed from the front, in linear time overall.
 * A zeroed buffer is empty. Its user bounds its size. */
#pragma once

#include <sys/types.h>

#include "lib/macros.h"

struct buffer {
    char *data; /* the first byte not yet consumed */
    size_t size;
    char *storage;
    size_t capacity;
};

/* Returns room for `size` more bytes, which the caller fills and adds to buffer->size. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_consume(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);

/* One read of up to `most` bytes. Returns the count, or a negative errno. */
ssize_t buffer_read(struct buffer *buffer, int fd, size_t most);
/* Writes as much as a non-blocking descriptor takes. Being full is no error. */
int buffer_write(struct buffer *buffer, int fd);

#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))
