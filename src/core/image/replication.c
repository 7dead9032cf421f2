#include "core/image/replication.h"

#include "core/db/shared.h"
#include "core/image/artifacts.h"
#include "core/image/importer.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/text.h"
#include "services/storage/objects.h"
#include "services/storage/saving.h"
#include "services/storage/stored.h"
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#define RETRY_PERIOD_MAX (5 * MINUTE)
/* How long an artifact is still tried for, though nothing holds it, after a request has needed it.
 */
#define WISH_PATIENCE (10 * MINUTE)

/* One is seen to at a time. Each holds its artifact. */
struct replica {
    struct link link;
    uint64_t id, due, rest, wished;
    char *digest;
    bool has_arrived;
    struct stored *stored;
};

struct upload {
    int file;
    struct artifact_name name;
    control_callback *callback;
    void *userdata;
};

static struct link replicas = LIST_INITIALIZER(replicas);
static struct timer timer;
static bool is_busy;
static void (*on_staged)(uint64_t id);

static bool has_file(uint64_t id, const char *name) {
    AUTO_FREE char *path = format_string("%s/%s", artifact_path(id).text, name);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* The importer renames the first of these as its last step. */
static bool is_here(uint64_t id) {
    return !has_file(id, "given.squashfs") &&
           (has_file(id, "root.squashfs") || has_file(id, "root"));
}

/* No quota applies: images are an admin's, and volumes have their own. */
static struct tenant *owner(void) {
    static struct tenant only = {ARTIFACTS_OWNER, .references = 1};
    only.policy = only.policy ?: json_pack("{s:I}", "snapshot_bytes", (json_int_t)INT64_MAX);
    return &only;
}

static void on_uploaded(void *userdata, json_t *header, const struct failure *failure) {
    AUTO_FREE struct upload *upload = userdata;
    close_fd(&upload->file);
    upload->callback(upload->userdata, failure);
}

void replication_upload(uint64_t id, const char *digest, control_callback *callback,
                        void *userdata) {
    if (!shared_is_on()) {
        callback(userdata, NULL);
        return;
    }
    AUTO_FREE char *path = format_string("%s/root.squashfs", artifact_path(id).text);
    struct upload *upload = NEW(struct upload);
    struct failure failure;
    *upload = (struct upload){open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC),
                              artifact_name(id), callback, userdata};
    if (upload->file < 0) {
        fail_errno(&failure, "it has no SquashFS file to ship. Put it again");
        on_uploaded(upload, NULL, &failure);
        return;
    }
    store_save(&(struct save_order){owner(), SNAPSHOTS_FOLDER, upload->name.text,
                                    json_pack("{s:I, s:s*}", "expires_us",
                                              (json_int_t)INT64_MAX / 2, "digest", digest),
                                    .archive = upload->file},
               on_uploaded, upload);
}

static void review(struct timer *unused);

static void drop(struct replica *replica) {
    list_remove(&replica->link);
    artifact_release(replica->id);
    free(replica->digest);
    free(replica);
}

static void finish(void *userdata, const struct failure *failure) {
    struct replica *replica = userdata;
    stored_unref(replica->stored);
    replica->stored = NULL;
    is_busy = false;
    timer_start(&timer, 0, review);
    if (!failure) {
        drop(replica);
        return;
    }
    log_warning("the parcel %lu cannot be %s: %s", replica->id,
                replica->has_arrived ? "shipped" : "staged", failure->text);
    replica->rest = MIN(2 * replica->rest + SECOND, RETRY_PERIOD_MAX);
    replica->due = monotonic_now() + replica->rest;
}

static void on_imported(void *userdata, json_t *answer, const struct failure *failure) {
    struct replica *replica = userdata;
    if (failure) {
        artifact_remove_files(replica->id);
    } else {
        replica->has_arrived = true;
        on_staged(replica->id);
    }
    finish(replica, failure);
}

/* The store has vouched for each chunk. The importer checks the whole against the catalog. */
static void on_fetched(void *userdata, const struct failure *lost) {
    struct replica *replica = userdata;
    struct failure failure;
    if (lost || imports_check_room(&failure) < 0) {
        finish(replica, lost ?: &failure);
        return;
    }
    const char *digest =
        replica->digest ?: json_get_string(replica->stored->manifest.header, "digest");
    import_begin(replica->id, json_pack("{s:s, s:s*}", "kind", "copy", "digest", digest),
                 take_fd(&replica->stored->archive), on_imported, replica);
}

static void on_opened(void *userdata, const struct failure *failure) {
    struct replica *replica = userdata;
    if (replica->has_arrived && failure && failure->error == -ENOENT) {
        replication_upload(replica->id, replica->digest, finish, replica);
    } else if (replica->has_arrived || failure) {
        finish(replica, failure);
    } else if (has_file(replica->id, ".")) {
        /* The launcher does not say when it has done. */
        struct failure remains;
        artifact_remove_files(replica->id);
        fail(&remains, -EBUSY, "what an earlier try left is being removed first");
        finish(replica, &remains);
    } else {
        stored_fetch(replica->stored, false, on_fetched, replica);
    }
}

static void review(struct timer *unused) {
    uint64_t now = monotonic_now();
    struct replica *first = NULL;
    if (is_busy || !on_staged)
        return;
    LIST_FOR_EACH (struct replica, replica, &replicas, link) {
        if (!artifact_is_in_use(replica->id) &&
            (!replica->wished || now - replica->wished > WISH_PATIENCE))
            drop(replica);
        else if (!first || replica->due < first->due)
            first = replica;
    }
    is_busy = first && first->due <= now;
    if (is_busy)
        first->stored = stored_open(ARTIFACTS_OWNER, SNAPSHOTS_FOLDER,
                                    artifact_name(first->id).text, on_opened, first);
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

static bool is_at_hand(uint64_t id) {
    if (!id || !shared_is_on() || (find(id) ? find(id)->has_arrived : is_here(id)))
        return true;
    plan(id, NULL)->wished = monotonic_now();
    return false;
}

int replication_require(const json_t *settings, struct failure *failure) {
    const json_t *volumes = json_object_get(settings, "volumes");
    bool has_all = is_at_hand(json_get_integer(settings, "image_id"));
    for (size_t i = 0; i < json_array_size(volumes); i++)
        has_all &= is_at_hand(json_get_integer(json_array_get(volumes, i), "id"));
    return has_all
               ? 0
               : fail(failure, -EAGAIN, "its image or a volume is still on its way to this host");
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

struct listing {
    struct job job;
    json_t *ids;
    int result;
    void (*callback)(json_t *ids);
};

static void note_id(void *ids, const char *name, uint64_t size) {
    json_array_append_new(ids, json_string(name));
}

static void list(struct job *job) {
    struct listing *listing = CONTAINER_OF(job, struct listing, job);
    struct chunk_store chunk_store = {0};
    struct failure unused;
    listing->result =
        chunk_store_open(&chunk_store, ARTIFACTS_OWNER, CHUNK_STORE_LOOK, &unused)
            ?: objects()->list(chunk_store_path(&chunk_store, SNAPSHOTS_FOLDER, NULL).text, note_id,
                               listing->ids, &unused);
    chunk_store_close(&chunk_store);
}

static void on_listed(struct job *job) {
    AUTO_FREE struct listing *listing = CONTAINER_OF(job, struct listing, job);
    listing->callback(listing->result < 0 ? NULL : listing->ids);
    json_decref(listing->ids);
}

void replication_list(void (*callback)(json_t *ids)) {
    struct listing *listing = NEW(struct listing);
    *listing = (struct listing){.ids = json_array(), .callback = callback};
    submit_lone_job(&listing->job, list, on_listed);
}

void replication_remove(const char *id) {
    store_remove(ARTIFACTS_OWNER, SNAPSHOTS_FOLDER, id, NULL, NULL);
}
