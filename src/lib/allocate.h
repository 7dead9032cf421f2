/* Allocation that cannot fail. Every size that a caller or a guest controls is bounded before it
 * gets here, so no memory means that the host has none: the process aborts, and sandboxes outlive
 * it. */
#pragma once

#include "lib/macros.h"

/* Zeroed. */
void *allocate(size_t size) __attribute__((malloc, returns_nonnull));
void *reallocate(void *pointer, size_t size) __attribute__((returns_nonnull));
char *copy_string(const char *string) __attribute__((malloc, returns_nonnull));
char *format_string(const char *format, ...) PRINTF_LIKE(1, 2)
    __attribute__((malloc, returns_nonnull));

/* For a library that has found no memory. */
_Noreturn void abort_for_memory(void);

#define NEW(type) ((type *)allocate(sizeof(type)))
