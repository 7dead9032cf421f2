#include "core/sandbox/kvm/base.h"

#include <string.h>
#include <sys/stat.h>

#include "core/sandbox/kvm/base_builder.h"
#include "core/sandbox/kvm/base_cache.h"
#include "core/sandbox/kvm/vm.h"
#include "core/sandbox/kvm/working_sets.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/wait.h"

#define BASES "bases"
#define KEY_FILE "bases.key"
/* After this many failures in a row, sandboxes boot cold for a while before the next build. */
#define FAILURES_BEFORE_REST 2
#define REST (30 * SECOND)

enum base_state {
    BASE_OPENING,
    BASE_BUILDING,
    BASE_READY,
    BASE_RESTING,
    BASE_FORGOTTEN,
};

struct base {
    struct link link;
    struct shape shape;
    char *folder;
    struct digest inputs;

    enum base_state state;
    struct base_files files;
    unsigned generation, failures;
    uint64_t rest_until;
    struct wait_queue waiters;
    bool was_built; /* by this daemon */
};

static struct link bases = LIST_INITIALIZER(bases);

/* A folder is named IMAGE+ID-SIZE. */
static void remove_bases_of_lost_images(void) {
    AUTO_CLOSEDIR DIR *directory = opendir(BASES);
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        AUTO_FREE char *path = format_string(BASES "/%s", entry->d_name);
        AUTO_FREE char *image =
            format_string("%.*s", (int)strcspn(entry->d_name, "+"), entry->d_name);
        if (entry->d_name[0] != '.' && !image_named(image))
            remove_tree(path);
    }
}

int bases_start(struct failure *failure) {
    if (mkdir(BASES, 0700) < 0 && errno != EEXIST)
        return fail_errno(failure, "cannot make the folder for base snapshots");
    remove_bases_of_lost_images();
    return base_files_load_key(KEY_FILE, failure);
}

static int remove_files(void *base, struct failure *unused) {
    return remove_tree(((struct base *)base)->folder);
}

WAITS static void remove_base(void *base) {
    task_offload(submit_long_job, remove_files, base, IGNORED);
}

static void close_base(struct base *base) {
    working_sets_forget(base->files.base_id.text);
    base_files_close(&base->files);
}

/* It is never freed, since leases point to it. */
static void forget_if_orphaned(struct base *base) {
    if (base->shape.image->is_ready || (base->state != BASE_READY && base->state != BASE_RESTING))
        return;
    if (base->state == BASE_READY)
        close_base(base);
    base->state = BASE_FORGOTTEN;
    base->generation++;
    list_remove(&base->link);
    task_start(remove_base, base);
}

void bases_forget(const struct image *image) {
    LIST_FOR_EACH (struct base, base, &bases, link)
        forget_if_orphaned(base);
}

static void settle(struct base *base, enum base_state state) {
    base->state = state;
    base->rest_until = monotonic_now() + REST;
    wait_queue_wake_all(&base->waiters);
    forget_if_orphaned(base);
}

WAITS static void build(void *userdata) {
    struct base *base = userdata;
    struct failure failure;
    base->state = BASE_BUILDING;
    base->was_built = true;
    int result = base_build(&base->shape, base->folder, &base->inputs, &base->files, &failure);
    if (result < 0)
        log_error("cannot build %s, so its sessions boot cold: %s", base->folder, failure.text);
    else
        log_info("built %s", base->folder);
    settle(base, result < 0 ? BASE_RESTING : BASE_READY);
}

static int open_files(void *userdata, struct failure *unused) {
    struct base *base = userdata;
    int result = base_files_open(base->folder, &base->inputs, &base->files);
    if (result == 0)
        base_cache_add(base->files.base_id.text, base->folder);
    return result;
}

WAITS static void open_or_build(void *userdata) {
    struct base *base = userdata;
    int result = task_offload(submit_long_job, open_files, base, IGNORED);
    if (result == -ESTALE)
        log_info("%s is out of date, and will be rebuilt", base->folder);
    else if (result < 0 && result != -ENOENT)
        log_warning("%s is damaged, and will be rebuilt", base->folder);
    if (result < 0)
        build(base);
    else
        settle(base, BASE_READY);
}

static struct digest inputs_of(const struct shape *shape) {
    const struct image *image = shape->image;
    const uint64_t numbers[] = {image->bytes, image->modified, shape->vcpus, shape->memory_bytes,
                                shape->disk_bytes};
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    hasher_add(&hasher, vm_platform(), sizeof(struct digest));
    hasher_add(&hasher, numbers, sizeof numbers);
    hasher_add_string(&hasher, image->digest);
    AUTO_JSON json_t *warming =
        json_pack("[s?, O?, O, s, s, s*, s*]", image->warm_up, image->interpreters, image->env,
                  image->user, image->cwd, image->start, image->ready);
    AUTO_FREE char *text = json_to_sorted_string(warming);
    hasher_add_string(&hasher, text);
    return hasher_end(&hasher);
}

static struct base *base_for(const struct shape *shape) {
    LIST_FOR_EACH (struct base, base, &bases, link)
        if (shape_equal(&base->shape, shape))
            return base;
    struct base *base = NEW(struct base);
    base->shape = *shape;
    base->folder =
        format_string(BASES "/%s+%lu-%u-%lu-%lu", shape->image->reference, shape->image->id,
                      shape->vcpus, shape->memory_bytes / MIB, shape->disk_bytes / MIB);
    base->inputs = inputs_of(shape);
    list_append(&bases, &base->link);
    task_start(open_or_build, base);
    return base;
}

bool base_acquire(const struct shape *shape, struct base_lease *ret_lease) {
    struct base *base = base_for(shape);
    if (base->state == BASE_RESTING && monotonic_now() >= base->rest_until)
        task_start(build, base);
    bool must_wait = base->state == BASE_OPENING || base->state == BASE_BUILDING;
    if (must_wait)
        wait_queue_wait(&base->waiters);
    if (base->state != BASE_READY)
        return false;
    *ret_lease = (struct base_lease){base, base->generation, must_wait && base->was_built,
                                     base_files_duplicate(&base->files)};
    return true;
}

void base_report(const struct base_lease *lease, const struct failure *failure) {
    struct base *base = lease->base;
    if (lease->generation != base->generation)
        return;
    if (!failure) {
        base->failures = 0;
        return;
    }
    log_warning("%s is refused, and will be rebuilt: %s", base->folder, failure->text);
    close_base(base);
    base->generation++;
    if (++base->failures < FAILURES_BEFORE_REST)
        task_start(build, base);
    else
        settle(base, BASE_RESTING);
}
