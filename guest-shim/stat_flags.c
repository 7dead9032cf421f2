/* Preloaded into a guest's programs under a release of gVisor that refuses AT_NO_AUTOMOUNT, as
 * Debian 12's does. coreutils passes that flag, so without this `ls` and `stat` fail there. gVisor
 * has no automounts, so dropping the flag changes nothing else.
 *
 * It includes none of the C library's declarations of these functions, and links nothing. */
#include <linux/fcntl.h>
#include <sys/syscall.h>

long syscall(long number, ...);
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
