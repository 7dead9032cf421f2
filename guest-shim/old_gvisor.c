/* Preloaded into a guest's programs under a release of gVisor as old as Debian 12's.
 *
 * That refuses AT_NO_AUTOMOUNT, which coreutils passes, so `ls` and `stat` would fail. gVisor has
 * no automounts, so dropping the flag changes nothing else. And there a write of nothing to a
 * terminal, as Python makes, never returns.
 *
 * It includes none of the C library's declarations of these functions, and links nothing. */
#include <linux/fcntl.h>
#include <sys/syscall.h>

long syscall(long number, ...);
int isatty(int fd);
long own_write(int fd, const void *data, unsigned long size) __asm__("__write");
long write(int fd, const void *data, unsigned long size);
int statx(int folder, const char *path, int flags, unsigned mask, void *status);
int fstatat(int folder, const char *path, void *status, int flags);
int fstatat64(int folder, const char *path, void *status, int flags)
    __attribute__((alias("fstatat")));

int statx(int folder, const char *path, int flags, unsigned mask, void *status) {
    return (int)syscall(SYS_statx, folder, path, flags & ~AT_NO_AUTOMOUNT, mask, status);
}

int fstatat(int folder, const char *path, void *status, int flags) {
    return (int)syscall(SYS_newfstatat, folder, path, status, flags & ~AT_NO_AUTOMOUNT);
}

long write(int fd, const void *data, unsigned long size) {
    return size == 0 && isatty(fd) ? 0 : own_write(fd, data, size);
}
