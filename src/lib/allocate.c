#include "lib/allocate.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/log.h"

void abort_for_memory(void) {
    log_error("out of memory");
    abort();
}

static void *checked(void *pointer) {
    if (!pointer)
        abort_for_memory();
    return pointer;
}

void *allocate(size_t size) {
    return checked(calloc(1, MAX(size, 1)));
}

void *reallocate(void *pointer, size_t size) {
    return checked(realloc(pointer, MAX(size, 1)));
}

char *copy_string(const char *string) {
    return checked(strdup(string));
}

char *format_string(const char *format, ...) {
    char *string;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&string, format, arguments);
    va_end(arguments);
    return checked(size < 0 ? NULL : string);
}
