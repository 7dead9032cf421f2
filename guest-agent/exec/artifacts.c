#include "guest-agent/exec/artifacts.h"

#include <fts.h>
#include <sys/stat.h>
#include <time.h>

#include "guest-agent/files/names.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/text.h"
#include "mayfly/agent_protocol.h"

/* The longest of any kernel's. Under gVisor it is the host's that counts, which cannot be read. */
#define TICK (10 * MILLISECOND)
#define ENTRIES_AT_ONCE 256
#define PATH_BYTES_MAX (256 * KIB)
/* With the execs' own timeouts, this must stay within the core's patience. */
#define SEARCH_TIME_MAX (5 * SECOND)

struct artifacts {
    uint64_t since, deadline;
    FTS *walk;
    json_t *found;
    size_t path_bytes;
    bool is_truncated;
};

static uint64_t microseconds(struct timespec time) {
    return time.tv_sec * SECOND + time.tv_nsec / 1000;
}

struct artifacts *artifacts_begin(void) {
    struct artifacts *artifacts = NEW(struct artifacts);
    *artifacts = (struct artifacts){wall_now(), .found = json_array()};
    struct timespec coarse = {0};
    for (int i = 0; i < 3 && microseconds(coarse) < artifacts->since; i++) {
        usleep(TICK);
        clock_gettime(CLOCK_REALTIME_COARSE, &coarse);
    }
    return artifacts;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* The time of a change to the inode, unlike that of its contents, cannot be set back. */
static void consider(struct artifacts *artifacts, const FTSENT *entry) {
    if (entry->fts_info != FTS_F || microseconds(entry->fts_statp->st_ctim) < artifacts->since)
        return;
    artifacts->path_bytes += entry->fts_pathlen;
    artifacts->is_truncated = json_array_size(artifacts->found) == AGENT_ARTIFACTS_MAX ||
                              artifacts->path_bytes > PATH_BYTES_MAX;
    if (!artifacts->is_truncated)
        json_array_append_new(artifacts->found,
                              json_pack("{s:o, s:I}", "path",
                                        name_to_text(entry->fts_path + strlen(WORKSPACE "/")),
                                        "size", (json_int_t)entry->fts_statp->st_size));
}

bool artifacts_search(struct artifacts *artifacts) {
    artifacts->deadline = artifacts->deadline ?: monotonic_now() + SEARCH_TIME_MAX;
    artifacts->walk =
        artifacts->walk
            ?: fts_open((char *[]){(char *)WORKSPACE, NULL},
                        FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV, by_name);
    for (int i = 0; i < ENTRIES_AT_ONCE && !artifacts->is_truncated; i++) {
        const FTSENT *entry = artifacts->walk ? fts_read(artifacts->walk) : NULL;
        if (!entry)
            return true;
        if (entry->fts_level > FTS_ROOTLEVEL)
            consider(artifacts, entry);
    }
    return artifacts->is_truncated |= monotonic_now() >= artifacts->deadline;
}

void artifacts_describe(const struct artifacts *artifacts, json_t *exit) {
    json_object_update_new(exit, json_pack("{s:O, s:b}", "artifacts", artifacts->found,
                                           "artifacts_truncated", artifacts->is_truncated));
}

void artifacts_free(struct artifacts *artifacts) {
    if (!artifacts)
        return;
    if (artifacts->walk)
        fts_close(artifacts->walk);
    json_decref(artifacts->found);
    free(artifacts);
}
