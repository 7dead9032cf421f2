#include "guest-agent/exec/terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"

#define USUAL_ROWS 24
#define USUAL_COLUMNS 80

int terminal_resize(const struct terminal *terminal, const json_t *size) {
    const struct winsize window = {json_get_integer(size, "rows") ?: USUAL_ROWS,
                                   json_get_integer(size, "cols") ?: USUAL_COLUMNS};
    return ioctl(terminal->master, TIOCSWINSZ, &window) < 0 ? -errno : 0;
}

int terminal_take(void) {
    return ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0 || dup2(STDIN_FILENO, STDOUT_FILENO) < 0 ||
                   dup2(STDIN_FILENO, STDERR_FILENO) < 0
               ? -errno
               : 0;
}

void terminal_close(struct terminal *terminal) {
    close_fd(&terminal->master);
}

int terminal_open(struct terminal *terminal, const json_t *size, const struct account *account,
                  int *ret_slave) {
    unsigned number = 0;
    int master = terminal->master =
        account_open(account, "/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
    if (master < 0 || ioctl(master, TIOCSPTLCK, &(int){0}) < 0 ||
        ioctl(master, TIOCGPTN, &number) < 0)
        return -errno;
    AUTO_FREE char *path = format_string("/dev/pts/%u", number);
    AUTO_CLOSE int slave = open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct termios modes;
    if (slave < 0 || tcgetattr(slave, &modes) < 0 || terminal_resize(terminal, size) < 0)
        return -errno;
    modes.c_iflag |= IUTF8;
    tcsetattr(slave, TCSANOW, &modes);
    *ret_slave = take_fd(&slave);
    return 0;
}
