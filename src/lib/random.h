/* From the kernel's generator. */
#pragma once

#include <stddef.h>

void random_bytes(void *data, size_t size);
/* As format_id. */
void random_id(char *text, size_t capacity);
