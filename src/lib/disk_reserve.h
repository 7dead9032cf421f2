/* The part of the disk that is kept free. */
#pragma once

#include <stdint.h>

/* `bytes` points to the setting. Any thread may then ask whether a file has eaten into it. */
void disk_set_reserve(const uint64_t *bytes);
int disk_check_room(int fd);
