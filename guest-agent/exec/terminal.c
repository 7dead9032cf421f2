#include "guest-agent/exec/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/allocate.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "guest-agent/platform.h"

#define USUAL_ROWS 24
#define USUAL_COLUMNS 80

static void ask_for(const struct terminal *terminal, char signal) {
    if (terminal->signaller >= 0)
        (void)!write(terminal->signaller, &signal, 1);
}

int terminal_resize(const struct terminal *terminal, const json_t *size) {
    const struct winsize window = {json_get_integer(size, "rows") ?: USUAL_ROWS,
                                   json_get_integer(size, "cols") ?: USUAL_COLUMNS};
    if (ioctl(terminal->master, TIOCSWINSZ, &window) < 0)
        return -errno;
    ask_for(terminal, SIGWINCH);
    return 0;
}

void terminal_type(const struct terminal *terminal, struct buffer *queue, const char *keys,
                   size_t count) {
    static const char signals[NCCS] = {[VINTR] = SIGINT, [VQUIT] = SIGQUIT, [VSUSP] = SIGTSTP};
    char signal_of[UINT8_MAX + 1] = {0};
    struct termios modes;
    if (terminal->signaller >= 0 && tcgetattr(terminal->master, &modes) == 0 &&
        modes.c_lflag & ISIG)
        for (size_t i = 0; i < NCCS; i++)
            if (signals[i] && modes.c_cc[i] != _POSIX_VDISABLE)
                signal_of[modes.c_cc[i]] = signals[i];
    for (size_t i = 0; i < count; i++) {
        if (signal_of[(uint8_t)keys[i]])
            ask_for(terminal, signal_of[(uint8_t)keys[i]]);
        else
            buffer_append(queue, keys + i, 1);
    }
}

static _Noreturn void be_signaller(int orders) {
    setpgid(0, 0);
    dup2(orders, STDOUT_FILENO);
    close_from(STDERR_FILENO);
    for (char signal; read(STDOUT_FILENO, &signal, 1) == 1;) {
        pid_t group = tcgetpgrp(STDIN_FILENO);
        kill(group > 1 ? -group : -getsid(0), signal);
    }
    _exit(EXIT_SUCCESS);
}

/* The signaller is left an orphan, so that the program has no child that it does not know of. */
int terminal_take(const struct terminal *terminal) {
    if (ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0 || dup2(STDIN_FILENO, STDOUT_FILENO) < 0 ||
        dup2(STDIN_FILENO, STDERR_FILENO) < 0)
        return -errno;
    if (terminal->signallers_end < 0)
        return 0;
    pid_t parent = fork();
    if (parent == 0 && fork() == 0)
        be_signaller(terminal->signallers_end);
    if (parent == 0)
        _exit(EXIT_SUCCESS);
    return parent < 0 || waitpid(parent, NULL, 0) < 0 ? -errno : 0;
}

void terminal_close(struct terminal *terminal) {
    close_fd(&terminal->signaller);
    close_fd(&terminal->signallers_end);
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
    int ends[2] = {-1, -1};
    if (slave < 0 || tcgetattr(slave, &modes) < 0 || terminal_resize(terminal, size) < 0 ||
        (!platform->has_own_kernel && pipe2(ends, O_CLOEXEC) < 0))
        return -errno;
    modes.c_iflag |= IUTF8;
    tcsetattr(slave, TCSANOW, &modes);
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    *terminal = (struct terminal){master, ends[1], ends[0]};
    *ret_slave = take_fd(&slave);
    return 0;
}
