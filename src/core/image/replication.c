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
/* How long a parcel is still tried for, though nothing holds it, after a request has needed it. */
#define WISH_PATIENCE (10 * MINUTE)

/* One is seen to at a time. Each holds its parcel. */
struct chore {
    struct link link;
    uint64_t id, due, rest, wished;
    char *digest;
    bool has_arrived;
    struct stored *stored;
};

struct shipment {
    int file;
    struct parcel_name name;
    control_callback *callback;
    void *userdata;
};

static struct link chores = LIST_INITIALIZER(chores);
static struct timer timer;
static bool is_busy;
static void (*on_staged)(uint64_t id);

static bool has_file(uint64_t id, const char *name) {
    AUTO_FREE char *path = format_string("%s/%s", parcel_path(id).text, name);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* The importer renames the first of these as its last step. */
static bool is_here(uint64_t id) {
    return !has_file(id, "given.squashfs") &&
           (has_file(id, "root.squashfs") || has_file(id, "root"));
}

/* No quota applies: images are an admin's, and volumes have their own. */
static struct tenant *owner(void) {
    static struct tenant only = {CARGO_OWNER, .references = 1};
    only.policy = only.policy ?: json_pack("{s:I}", "snapshot_bytes", (json_int_t)INT64_MAX);
    return &only;
}

static void on_shipped(void *userdata, json_t *header, const struct failure *failure) {
    AUTO_FREE struct shipment *shipment = userdata;
    close_fd(&shipment->file);
    shipment->callback(shipment->userdata, failure);
}

void cargo_ship(uint64_t id, const char *digest, control_callback *callback, void *userdata) {
    if (!shared_is_on()) {
        callback(userdata, NULL);
        return;
    }
    AUTO_FREE char *path = format_string("%s/root.squashfs", parcel_path(id).text);
    struct shipment *shipment = NEW(struct shipment);
    struct failure failure;
    *shipment = (struct shipment){open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC),
                                  parcel_name(id), callback, userdata};
    if (shipment->file < 0) {
        fail_errno(&failure, "it has no SquashFS file to ship. Put it again");
        on_shipped(shipment, NULL, &failure);
        return;
    }
    store_save(&(struct save_order){owner(), SNAPSHOTS_FOLDER, shipment->name.text,
                                    json_pack("{s:I, s:s*}", "expires_us",
                                              (json_int_t)INT64_MAX / 2, "digest", digest),
                                    .archive = shipment->file},
               on_shipped, shipment);
}

static void review(struct timer *unused);

static void drop(struct chore *chore) {
    list_remove(&chore->link);
    parcel_release(chore->id);
    free(chore->digest);
    free(chore);
}

static void finish(void *userdata, const struct failure *failure) {
    struct chore *chore = userdata;
    stored_unref(chore->stored);
    chore->stored = NULL;
    is_busy = false;
    timer_start(&timer, 0, review);
    if (!failure) {
        drop(chore);
        return;
    }
    log_warning("the parcel %lu cannot be %s: %s", chore->id,
                chore->has_arrived ? "shipped" : "staged", failure->text);
    chore->rest = MIN(2 * chore->rest + SECOND, RETRY_PERIOD_MAX);
    chore->due = monotonic_now() + chore->rest;
}

static void on_imported(void *userdata, json_t *answer, const struct failure *failure) {
    struct chore *chore = userdata;
    if (failure) {
        parcel_remove_files(chore->id);
    } else {
        chore->has_arrived = true;
        on_staged(chore->id);
    }
    finish(chore, failure);
}

/* The store has vouched for each chunk. The importer checks the whole against the catalog. */
static void on_fetched(void *userdata, const struct failure *lost) {
    struct chore *chore = userdata;
    struct failure failure;
    if (lost || imports_check_room(&failure) < 0) {
        finish(chore, lost ?: &failure);
        return;
    }
    const char *digest = chore->digest ?: json_get_string(chore->stored->manifest.header, "digest");
    import_begin(chore->id, json_pack("{s:s, s:s*}", "kind", "copy", "digest", digest),
                 take_fd(&chore->stored->archive), on_imported, chore);
}

static void on_opened(void *userdata, const struct failure *failure) {
    struct chore *chore = userdata;
    if (chore->has_arrived && failure && failure->error == -ENOENT) {
        cargo_ship(chore->id, chore->digest, finish, chore);
    } else if (chore->has_arrived || failure) {
        finish(chore, failure);
    } else if (has_file(chore->id, ".")) {
        /* The launcher does not say when it has done. */
        struct failure remains;
        parcel_remove_files(chore->id);
        fail(&remains, -EBUSY, "what an earlier try left is being removed first");
        finish(chore, &remains);
    } else {
        stored_fetch(chore->stored, false, on_fetched, chore);
    }
}

static void review(struct timer *unused) {
    uint64_t now = monotonic_now();
    struct chore *first = NULL;
    if (is_busy || !on_staged)
        return;
    LIST_FOR_EACH (struct chore, chore, &chores, link) {
        if (!parcel_is_in_use(chore->id) && (!chore->wished || now - chore->wished > WISH_PATIENCE))
            drop(chore);
        else if (!first || chore->due < first->due)
            first = chore;
    }
    is_busy = first && first->due <= now;
    if (is_busy)
        first->stored = stored_open(CARGO_OWNER, SNAPSHOTS_FOLDER, parcel_name(first->id).text,
                                    on_opened, first);
    else if (first)
        timer_start(&timer, first->due - now, review);
}

static struct chore *find(uint64_t id) {
    LIST_FOR_EACH (struct chore, chore, &chores, link)
        if (chore->id == id)
            return chore;
    return NULL;
}

/* What is missing goes before what only has to be checked. */
static struct chore *plan(uint64_t id, const char *digest) {
    struct chore *chore = find(id);
    if (chore)
        return chore;
    chore = NEW(struct chore);
    *chore = (struct chore){
        .id = id, .digest = digest ? copy_string(digest) : NULL, .has_arrived = is_here(id)};
    chore->due = chore->has_arrived;
    parcel_hold(id);
    list_append(&chores, &chore->link);
    timer_start(&timer, 0, review);
    return chore;
}

bool cargo_expect(uint64_t id, const char *digest) {
    return !shared_is_on() || plan(id, digest)->has_arrived;
}

static bool is_at_hand(uint64_t id) {
    if (!id || !shared_is_on() || (find(id) ? find(id)->has_arrived : is_here(id)))
        return true;
    plan(id, NULL)->wished = monotonic_now();
    return false;
}

int cargo_require(const json_t *settings, struct failure *failure) {
    const json_t *volumes = json_object_get(settings, "volumes");
    bool has_all = is_at_hand(json_get_integer(settings, "image_id"));
    for (size_t i = 0; i < json_array_size(volumes); i++)
        has_all &= is_at_hand(json_get_integer(json_array_get(volumes, i), "id"));
    return has_all
               ? 0
               : fail(failure, -EAGAIN, "its image or a volume is still on its way to this host");
}

size_t cargo_count(void) {
    size_t count = 0;
    LIST_FOR_EACH (struct chore, chore, &chores, link)
        count += !chore->has_arrived;
    return count;
}

void cargo_start(void (*staged)(uint64_t id)) {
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
    struct realm realm = {0};
    struct failure unused;
    listing->result = realm_enter(&realm, CARGO_OWNER, REALM_LOOK, &unused)
                          ?: objects()->list(realm_name(&realm, SNAPSHOTS_FOLDER, NULL).text,
                                             note_id, listing->ids, &unused);
    realm_leave(&realm);
}

static void on_listed(struct job *job) {
    AUTO_FREE struct listing *listing = CONTAINER_OF(job, struct listing, job);
    listing->callback(listing->result < 0 ? NULL : listing->ids);
    json_decref(listing->ids);
}

void cargo_list(void (*callback)(json_t *ids)) {
    struct listing *listing = NEW(struct listing);
    *listing = (struct listing){.ids = json_array(), .callback = callback};
    submit_lone_job(&listing->job, list, on_listed);
}

void cargo_remove(const char *id) {
    store_remove(CARGO_OWNER, SNAPSHOTS_FOLDER, id, NULL, NULL);
}
