/* What a build prints: numbered lines, of which the last ones are kept. The host that builds has
 * them in memory, and then in its database for as long as the image lasts. */
#pragma once

#include "lib/buffer.h"
#include "lib/json.h"
#include "lib/task.h"

#define BUILD_LOG_LINES_MAX 5000

/* It starts zeroed. */
struct build_log {
    json_t *lines; /* each with its "number", "time" and "text" */
    struct buffer partial;
};

void build_log_write(struct build_log *log, const char *data, size_t size);
/* Its last line that is not empty, once any partial one has been ended. */
const char *build_log_last(struct build_log *log);
/* Frees it too. */
WAITS void build_log_save(struct build_log *log, uint64_t image);
/* Gives the lines; an empty array if there are none. */
WAITS int build_log_load(uint64_t image, json_t **ret_lines, struct failure *failure);
