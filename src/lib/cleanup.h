/* Variables that release what they hold when they go out of scope. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Closes a descriptor, if there is one, and forgets it. Leaves errno alone. */
static inline void close_fd(int *fd) {
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

/* Moves a descriptor out of a variable that would close it. */
static inline int take_fd(int *fd) {
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void cleanup_free(void *pointer) {
    free(*(void **)pointer);
}

static inline void cleanup_closedir(DIR **directory) {
    if (*directory)
        closedir(*directory);
}

static inline void cleanup_fclose(FILE **file) {
    if (*file)
        fclose(*file);
}

#define AUTO_CLOSE __attribute__((cleanup(close_fd), unused))
#define AUTO_FREE __attribute__((cleanup(cleanup_free)))
#define AUTO_CLOSEDIR __attribute__((cleanup(cleanup_closedir)))
#define AUTO_FCLOSE __attribute__((cleanup(cleanup_fclose)))
