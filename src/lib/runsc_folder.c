#include "lib/runsc_folder.h"

#include <libgen.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"

char *runsc_folder(const char *runsc, uint64_t release) {
    AUTO_FREE char *path = realpath(runsc, NULL) ?: copy_string(runsc);
    return release ? format_string("%s/%lu", dirname(dirname(path)), release)
                   : copy_string(dirname(path));
}
