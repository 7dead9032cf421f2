/* Writing the console file. It is a ring, so a guest that prints without end fills nothing. A
 * console that cannot be written loses lines, and the guest goes on. */
#pragma once

#include "lib/macros.h"
#include "mayfly/vmm_protocol.h"

#define CONSOLE_RING_OFFSET offsetof(struct vmm_console, ring)

struct console {
    int fd;
    uint64_t written;
};

/* At most a ring's worth. With a size of zero, it only stores the count. */
void console_write(struct console *console, const char *text, size_t size);
