#include "core/sandbox/kvm/base.h"

#include <string.h>
#include <sys/stat.h>

#include "core/sandbox/kvm/base_builder.h"
#include "core/sandbox/kvm/base_cache.h"
#include "core/sandbox/kvm/vm.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/log.h"
#include "lib/workers.h"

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
    struct base_files base_files;
    unsigned generation, failures;
    uint64_t rest_until;
    struct link waiters;
    struct job job;
    int open_result;
};

struct waiter {
    struct link link;
    base_callback *callback;
    void *userdata;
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

static void serve(struct base *base, bool waited_for_boot, base_callback *callback,
                  void *userdata) {
    struct base_lease lease = {base, base->generation, waited_for_boot};
    callback(userdata, base->state == BASE_READY ? &base->base_files : NULL, &lease);
}

static void remove_files(struct job *job) {
    remove_tree(CONTAINER_OF(job, struct base, job)->folder);
}

static void on_files_removed(struct job *job) {
}

/* It is never freed, since leases point to it. */
static void forget_if_orphaned(struct base *base) {
    if (base->shape.image->is_ready || (base->state != BASE_READY && base->state != BASE_RESTING))
        return;
    if (base->state == BASE_READY)
        base_files_close(&base->base_files);
    base->state = BASE_FORGOTTEN;
    base->generation++;
    list_remove(&base->link);
    submit_long_job(&base->job, remove_files, on_files_removed);
}

void bases_forget(const struct image *image) {
    LIST_FOR_EACH (struct base, base, &bases, link)
        forget_if_orphaned(base);
}

static void settle(struct base *base, enum base_state state) {
    bool waited_for_boot = base->state == BASE_BUILDING;
    base->state = state;
    base->rest_until = monotonic_now() + REST;
    LIST_FOR_EACH (struct waiter, waiter, &base->waiters, link) {
        list_remove(&waiter->link);
        serve(base, waited_for_boot, waiter->callback, waiter->userdata);
        free(waiter);
    }
    forget_if_orphaned(base);
}

static void on_built(void *userdata, const struct base_files *base_files,
                     const struct failure *failure) {
    struct base *base = userdata;
    if (failure) {
        log_error("cannot build %s, so its sessions boot cold: %s", base->folder, failure->text);
        settle(base, BASE_RESTING);
        return;
    }
    log_info("built %s", base->folder);
    base->base_files = *base_files;
    settle(base, BASE_READY);
}

static void build(struct base *base) {
    base->state = BASE_BUILDING;
    base_build(&base->shape, base->folder, &base->inputs, on_built, base);
}

static void open_base(struct job *job) {
    struct base *base = CONTAINER_OF(job, struct base, job);
    base->open_result = base_files_open(base->folder, &base->inputs, &base->base_files);
    if (base->open_result == 0)
        base_cache_add(base->base_files.base_id.text, base->folder);
}

static void on_opened(struct job *job) {
    struct base *base = CONTAINER_OF(job, struct base, job);
    if (base->open_result == 0) {
        settle(base, BASE_READY);
        return;
    }
    if (base->open_result == -ESTALE)
        log_info("%s is out of date, and will be rebuilt", base->folder);
    else if (base->open_result != -ENOENT)
        log_warning("%s is damaged, and will be rebuilt", base->folder);
    build(base);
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
    AUTO_JSON json_t *warming = json_pack("[s?, O?, O, s, s]", image->warm_up, image->interpreters,
                                          image->env, image->user, image->cwd);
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
    list_init(&base->waiters);
    list_append(&bases, &base->link);
    submit_long_job(&base->job, open_base, on_opened);
    return base;
}

void base_acquire(const struct shape *shape, base_callback *callback, void *userdata) {
    struct base *base = base_for(shape);
    if (base->state == BASE_RESTING && monotonic_now() >= base->rest_until)
        build(base);
    if (base->state == BASE_READY || base->state == BASE_RESTING) {
        serve(base, false, callback, userdata);
        return;
    }
    struct waiter *waiter = NEW(struct waiter);
    *waiter = (struct waiter){.callback = callback, .userdata = userdata};
    list_append(&base->waiters, &waiter->link);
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
    base_files_close(&base->base_files);
    base->generation++;
    if (++base->failures < FAILURES_BEFORE_REST)
        build(base);
    else
        settle(base, BASE_RESTING);
}
