#include "lib/buffer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/allocate.h"

#define SMALLEST_CAPACITY 256

char *buffer_reserve(struct buffer *buffer, size_t size) {
    size_t consumed = buffer->storage ? (size_t)(buffer->data - buffer->storage) : 0;
    /* Moving no more than was consumed keeps the total work linear. */
    if (consumed > 0 && consumed >= buffer->size) {
        memmove(buffer->storage, buffer->data, buffer->size);
        consumed = 0;
    }
    size_t needed = consumed + buffer->size + size;
    if (!buffer->storage || needed > buffer->capacity) {
        buffer->capacity = MAX(MAX(needed, 2 * buffer->capacity), SMALLEST_CAPACITY);
        buffer->storage = reallocate(buffer->storage, buffer->capacity);
    }
    buffer->data = buffer->storage + consumed;
    return buffer->data + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (size < 0)
        return;

    va_start(arguments, format);
    vsnprintf(buffer_reserve(buffer, (size_t)size + 1), (size_t)size + 1, format, arguments);
    va_end(arguments);
    buffer->size += size;
}

void buffer_consume(struct buffer *buffer, size_t size) {
    if (size == 0)
        return;
    buffer->data += size;
    buffer->size -= size;
}

void buffer_free(struct buffer *buffer) {
    free(buffer->storage);
    *buffer = (struct buffer){0};
}

ssize_t buffer_read(struct buffer *buffer, int fd, size_t most) {
    ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(buffer, most), most));
    if (count < 0)
        return -errno;
    buffer->size += count;
    return count;
}

int buffer_write(struct buffer *buffer, int fd) {
    if (buffer->size == 0)
        return 0;
    ssize_t count = TEMP_FAILURE_RETRY(write(fd, buffer->data, buffer->size));
    if (count < 0)
        return errno == EAGAIN ? 0 : -errno;
    buffer_consume(buffer, count);
    return 0;
}
