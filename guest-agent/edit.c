#include "guest-agent/edit.h"

#include <fcntl.h>

#include "lib/cleanup.h"
#include "lib/io.h"

int edit_store(const char *path, const char *data, size_t size, mode_t mode,
               struct failure *failure) {
    int result = make_parents(path);
    AUTO_CLOSE int fd =
        result < 0 ? -1 : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC, mode);
    result = result ?: fd < 0 ? -errno : write_all(fd, data, size);
    return result < 0 ? fail_because(failure, result, "cannot write %s", path) : 0;
}
