#include "core/image/replication.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/db/shared.h"
#include "core/image/artifacts.h"
#include "core/image/importer.h"
#include "core/sandbox/folder.h"
#include "core/storage/service.h"
#include "core/storage/snapshots.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/wait.h"
#include "mayfly/importer_protocol.h"

#define RETRY_PERIOD_MAX (5 * MINUTE)
/* How long an artifact is still tried for, though nothing holds it, after a request has needed it.
 */
#define NEED_PATIENCE (10 * MINUTE)
#define ARRIVAL_PATIENCE (2 * MINUTE)
#define ARRIVAL_POLL (20 * MILLISECOND)

/* One is seen to at a time. Each holds its artifact. */
struct replica {
    struct link link;
    uint64_t id, due, rest, needed_at;
    char *digest;
    bool has_arrived;
};

static struct link replicas = LIST_INITIALIZER(replicas);
static struct timer timer;
static bool is_busy;
static void (*on_staged)(uint64_t id);

/* The importer renames the first of these as its last step. */
static bool is_here(uint64_t id) {
    return !artifact_has_file(id, "given.squashfs") &&
           (artifact_has_file(id, EROFS_ROOT) || artifact_has_file(id, SQUASHFS_ROOT) ||
            artifact_has_file(id, "root") || artifact_has_file(id, DISK_IMAGE));
}

/* No quota applies: images and volumes have their own. */
int replication_upload(uint64_t id, const char *digest, struct failure *failure) {
    if (!shared_is_on())
        return 0;
    bool is_disk = artifact_has_file(id, DISK_IMAGE), is_erofs = false;
    AUTO_CLOSE int file = is_disk ? artifact_open_file(id, DISK_ARCHIVE, O_RDONLY)
                                  : artifact_open_packed_root(id, &is_erofs);
    const char *mark = is_disk                               ? DISK_IMAGE
                       : is_erofs                            ? EROFS_ROOT
                       : artifact_has_file(id, WRITTEN_MARK) ? WRITTEN_MARK
                                                             : NULL;
    if (file < 0)
        return fail(failure, -ENOENT, "it has no packed file to upload. Put it again");
    const struct artifact_name name = artifact_name(id);
    AUTO_JSON json_t *header = json_pack("{s:I, s:s*, s:s*}", "expires_us",
                                         (json_int_t)INT64_MAX / 2, "digest", digest, "mark", mark);
    return storage_save_archive(
        &(struct save_order){ARTIFACTS_OWNER, SNAPSHOTS_FOLDER, name.text, INT64_MAX, header}, file,
        failure);
}

static void review(struct timer *unused);

static void drop(struct replica *replica) {
    list_remove(&replica->link);
    artifact_release(replica->id);
    free(replica->digest);
    free(replica);
}

/* The store has vouched for each chunk. The importer checks the whole against the catalog. */
WAITS static int download(struct replica *replica, struct stored *stored, struct failure *failure) {
    /* The launcher does not say when it has done. */
    if (artifact_has_file(replica->id, ".")) {
        artifact_remove_files(replica->id);
        return fail(failure, -EBUSY, "what an earlier try left is being removed first");
    }
    AUTO_CLOSE int archive = draft_create(NULL);
    if (stored_fetch_stream(stored, PART_ARCHIVE, archive, failure) < 0 ||
        imports_check_room(failure) < 0)
        return failure->error;
    struct future imported = {0};
    const char *digest = replica->digest ?: json_get_string(stored->header, "digest");
    import_begin(replica->id,
                 json_pack("{s:s, s:s*, s:s*}", "kind", "copy", "digest", digest, "mark",
                           json_get_string(stored->header, "mark")),
                 take_fd(&archive), future_set_json, &imported);
    if (future_await(&imported, NULL, failure) < 0) {
        artifact_remove_files(replica->id);
        return failure->error;
    }
    replica->has_arrived = true;
    on_staged(replica->id);
    return 0;
}

WAITS static void synchronize(void *userdata) {
    struct replica *replica = userdata;
    AUTO_STORED struct stored *stored = NULL;
    struct failure failure;
    int result = stored_open(ARTIFACTS_OWNER, SNAPSHOTS_FOLDER, artifact_name(replica->id).text,
                             &stored, &failure);
    if (replica->has_arrived && result == -ENOENT)
        result = replication_upload(replica->id, replica->digest, &failure);
    else if (!replica->has_arrived && result == 0)
        result = download(replica, stored, &failure);
    is_busy = false;
    timer_start(&timer, 0, review);
    if (result == 0) {
        drop(replica);
        return;
    }
    log_warning("the artifact %lu cannot be %s: %s", replica->id,
                replica->has_arrived ? "uploaded" : "staged", failure.text);
    replica->rest = MIN(2 * replica->rest + SECOND, RETRY_PERIOD_MAX);
    replica->due = monotonic_now() + replica->rest;
}

static void review(struct timer *unused) {
    uint64_t now = monotonic_now();
    struct replica *first = NULL;
    if (is_busy || !on_staged)
        return;
    LIST_FOR_EACH (struct replica, replica, &replicas, link) {
        if (!artifact_is_in_use(replica->id) &&
            (!replica->needed_at || now - replica->needed_at > NEED_PATIENCE))
            drop(replica);
        else if (!first || replica->due < first->due)
            first = replica;
    }
    is_busy = first && first->due <= now;
    if (is_busy)
        task_start(synchronize, first);
    else if (first)
        timer_start(&timer, first->due - now, review);
}

static struct replica *find(uint64_t id) {
    LIST_FOR_EACH (struct replica, replica, &replicas, link)
        if (replica->id == id)
            return replica;
    return NULL;
}

/* What is missing goes before what only has to be checked. */
static struct replica *plan(uint64_t id, const char *digest) {
    struct replica *replica = find(id);
    if (replica)
        return replica;
    replica = NEW(struct replica);
    *replica = (struct replica){
        .id = id, .digest = digest ? copy_string(digest) : NULL, .has_arrived = is_here(id)};
    replica->due = replica->has_arrived;
    artifact_hold(id);
    list_append(&replicas, &replica->link);
    timer_start(&timer, 0, review);
    return replica;
}

bool replication_expect(uint64_t id, const char *digest) {
    return !shared_is_on() || plan(id, digest)->has_arrived;
}

bool replication_is_at_hand(uint64_t id) {
    if (!id || !shared_is_on() || (find(id) ? find(id)->has_arrived : is_here(id)))
        return true;
    plan(id, NULL)->needed_at = monotonic_now();
    return false;
}

int replication_require(const json_t *settings, struct failure *failure) {
    const json_t *volumes = json_object_get(settings, "volumes");
    bool has_all = replication_is_at_hand(json_get_integer(settings, "image_id"));
    for (size_t i = 0; i < json_array_size(volumes); i++)
        has_all &= replication_is_at_hand(json_get_integer(json_array_get(volumes, i), "id"));
    return has_all
               ? 0
               : fail(failure, -EAGAIN, "its image or a volume is still on its way to this host");
}

void replication_await_volumes(const json_t *settings) {
    AUTO_JSON json_t *wanted = json_pack("{s:O*}", "volumes", json_object_get(settings, "volumes"));
    uint64_t deadline = monotonic_now() + ARRIVAL_PATIENCE;
    while (replication_require(wanted, IGNORED) < 0 && monotonic_now() < deadline &&
           task_sleep(ARRIVAL_POLL, IGNORED) == 0) {
    }
}

size_t replication_count(void) {
    size_t count = 0;
    LIST_FOR_EACH (struct replica, replica, &replicas, link)
        count += !replica->has_arrived;
    return count;
}

void replication_start(void (*staged)(uint64_t id)) {
    on_staged = staged;
    timer_start(&timer, 0, review);
}

json_t *replication_list(void) {
    AUTO_JSON json_t *reply = NULL;
    storage_call(NULL, json_pack("{s:s, s:s}", "op", "list", "owner", ARTIFACTS_OWNER), NULL,
                 &reply, IGNORED);
    return json_incref(json_object_get(reply, "names"));
}

void replication_remove(const char *id) {
    storage_discard(ARTIFACTS_OWNER, SNAPSHOTS_FOLDER, id);
}
