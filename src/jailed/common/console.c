#include "jailed/common/console.h"

#include "lib/io.h"

void console_write(struct console *console, const char *text, size_t size) {
    size_t position = console->written % VMM_CONSOLE_RING_BYTES;
    size_t before_wrap = MIN(size, VMM_CONSOLE_RING_BYTES - position);
    write_all_at(console->fd, text, before_wrap, CONSOLE_RING_OFFSET + position);
    write_all_at(console->fd, text + before_wrap, size - before_wrap, CONSOLE_RING_OFFSET);
    console->written += size;
    write_all_at(console->fd, &console->written, sizeof console->written, 0);
}
