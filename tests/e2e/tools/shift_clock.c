/* A library to preload. The wall clock is ahead by as many seconds as $CLOCK_SHIFT_FILE says. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    char text[32] = {0};
    int fd =
        clock == CLOCK_REALTIME ? open(getenv("CLOCK_SHIFT_FILE") ?: "", O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0 && read(fd, text, sizeof text - 1) > 0)
        now->tv_sec += strtol(text, NULL, 10);
    if (fd >= 0)
        close(fd);
    return result;
}
