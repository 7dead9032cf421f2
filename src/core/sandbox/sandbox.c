#include "core/sandbox/sandbox.h"

#include "core/sandbox/agent_call.h"
#include "core/sandbox/backend.h"
#include "core/sandbox/capture.h"
#include "core/sandbox/control.h"
#include "core/sandbox/folder.h"
#include "core/sandbox/headroom.h"
#include "core/sandbox/kvm/base_cache.h"
#include "core/sandbox/requirements.h"
#include "core/sandbox/slots.h"
#include "core/sandbox/usage.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/metrics.h"
#include "lib/text.h"
#include "lib/workers.h"

#define REMOVAL_RETRY_DELAY SECOND

struct destruction {
    struct job job;
    struct link link;
    struct timer retry;
    bool must_retry;
    uint64_t began;
    struct sandbox *sandbox;
    enum destroy_flags flags;
    void (*callback)(void *userdata);
    void *userdata;
};

struct adjustment {
    struct sandbox *sandbox;
    sandbox_callback *callback;
    void *userdata;
};

const char *const limit_names[] = {"cpu", "memory", "processes", "disk_rate", "disk", NULL};

static const struct backend *backend;
static struct failure reason;
static const struct isolation_settings *settings;
static size_t count;
static struct link destructions = LIST_INITIALIZER(destructions);
/* Until the sweep: the ids of adopted sandboxes, as keys. */
static json_t *adopted;

static const struct backend *backend_named(const char *name) {
    return equal(name, gvisor_backend.name) ? &gvisor_backend : &kvm_backend;
}

const struct isolation_settings *isolation_settings(void) {
    return settings;
}

const char *isolation_name(void) {
    return backend->name;
}

const char *isolation_reason(void) {
    return reason.text;
}

bool isolation_fixes_process_limit(void) {
    return backend->fixes_process_limit;
}

bool isolation_fixes_volumes(void) {
    return !backend->attach_volumes;
}

bool isolation_needs_trees(void) {
    return backend->needs_unpacked_images;
}

bool sandbox_can_capture(const struct sandbox *sandbox) {
    return sandbox->backend == backend &&
           (backend == &kvm_backend || sandbox->gvisor.runsc_release);
}

bool sandbox_gateway_is_frozen(const struct sandbox *sandbox) {
    return sandbox->still_since && sandbox->backend->thaw_gateway;
}

void sandbox_thaw_gateway(struct sandbox *sandbox) {
    if (sandbox_gateway_is_frozen(sandbox))
        sandbox->backend->thaw_gateway(sandbox);
}

void isolation_forget_image(const struct image *image) {
    if (backend->forget_image)
        backend->forget_image(image);
}

int isolation_check_images(const struct isolation_settings *given, struct failure *failure) {
    bool unpacked = backend_named(isolation_choose(given, failure))->needs_unpacked_images;
    const struct image *image;
    for (size_t i = 0; (image = image_at(i)); i++) {
        if (unpacked && !image->has_tree)
            return fail(failure, -ENOENT,
                        "gVisor needs the image %s unpacked. In its folder, run: unsquashfs -d "
                        "root root.squashfs",
                        image->reference);
        if (!unpacked && image->fd < 0)
            return fail(failure, -ENOENT, "KVM needs the image %s as root.squashfs",
                        image->reference);
    }
    return 0;
}

int isolation_open(const struct isolation_settings *given, struct failure *failure) {
    settings = given;
    backend = backend_named(isolation_choose(settings, &reason));
    adopted = json_object();
    if (isolation_check_images(settings, failure) < 0 ||
        slots_open(backend->name, settings, failure) < 0)
        return failure->error;
    return backend->open ? backend->open(failure) : 0;
}

int isolation_start(struct failure *failure) {
    return folders_prepare(failure) ?: usage_start(failure) ?: headroom_start(failure) ?: slots_start(failure) ?: backend->start(failure);
}

static struct sandbox *allocate_sandbox(int slot) {
    struct sandbox *sandbox = NEW(struct sandbox);
    sandbox->slot = slot;
    sandbox->backend = backend;
    list_init(&sandbox->calls);
    count++;
    return sandbox;
}

static void free_sandbox(struct sandbox *sandbox) {
    count--;
    if (sandbox->backend->forget)
        sandbox->backend->forget(sandbox);
    capture_unref(sandbox->lineage);
    free(sandbox);
}

struct sandbox *sandbox_new(void) {
    struct sandbox *sandbox = allocate_sandbox(slot_take());
    int size = snprintf(sandbox->id, sizeof sandbox->id, "%s-", settings->host);
    random_id(sandbox->id + size, SANDBOX_ID_RANDOM_CHARS + 1);
    return sandbox;
}

struct sandbox *sandbox_adopt(const char *id, int slot, const char *isolation) {
    struct sandbox *sandbox = allocate_sandbox(slot);
    sandbox->backend = backend_named(isolation);
    snprintf(sandbox->id, sizeof sandbox->id, "%s", id);
    if (!slot_is_unclaimed(slot) || control_connect(sandbox) < 0) {
        folder_keep_console(id);
        free_sandbox(sandbox);
        return NULL;
    }
    slot_claim(slot);
    if (sandbox->backend->adopt)
        sandbox->backend->adopt(sandbox);
    json_object_set_new(adopted, id, json_true());
    json_object_set_new(adopted, mounted_disk_path(slot).text, json_true());
    return sandbox;
}

void sandboxes_sweep(void) {
    for (int slot; (slot = slot_claim_any()) >= 0;)
        sandbox_destroy(allocate_sandbox(slot), 0, NULL, NULL);
    folders_remove_all_but(adopted);
    base_cache_collect(true);
    json_decref(adopted);
    adopted = NULL;
}

size_t sandboxes_count(void) {
    return count;
}

uint64_t sandboxes_cleanup_lag(void) {
    const struct destruction *oldest = LIST_FIRST(&destructions, struct destruction, link);
    return oldest ? monotonic_now() - oldest->began : 0;
}

void sandbox_start(const struct shape *shape, sandbox_callback *callback, void *userdata) {
    backend->start_sandbox(shape, callback, userdata);
}

static void on_adjusted(void *userdata, const struct failure *failure) {
    AUTO_FREE struct adjustment *adjustment = userdata;
    adjustment->callback(adjustment->userdata, adjustment->sandbox, failure);
}

void sandbox_limit_disk(struct sandbox *sandbox, const struct disk_rate *rate,
                        sandbox_callback *callback, void *userdata) {
    if (memcmp(rate, &sandbox->disk_rate, sizeof *rate) == 0) {
        callback(userdata, sandbox, NULL);
        return;
    }
    struct adjustment *adjustment = NEW(struct adjustment);
    *adjustment = (struct adjustment){sandbox, callback, userdata};
    sandbox->disk_rate = *rate;
    sandbox->backend->limit_disk(sandbox, on_adjusted, adjustment);
}

void sandbox_attach_volumes(struct sandbox *sandbox, json_t *volumes, sandbox_callback *callback,
                            void *userdata) {
    if (json_array_size(volumes) == 0 || !sandbox->backend->attach_volumes) {
        callback(userdata, sandbox, NULL);
        return;
    }
    struct adjustment *adjustment = NEW(struct adjustment);
    *adjustment = (struct adjustment){sandbox, callback, userdata};
    sandbox->backend->attach_volumes(sandbox, volumes, on_adjusted, adjustment);
}

void sandbox_pause(struct sandbox *sandbox, control_callback *callback, void *userdata) {
    sandbox->still_since = sandbox->still_since ?: monotonic_now();
    sandbox->backend->pause(sandbox, callback, userdata);
}

void sandbox_resume(struct sandbox *sandbox, struct capture *sealed, control_callback *callback,
                    void *userdata) {
    if (sandbox->still_since)
        agent_calls_postpone(sandbox, monotonic_now() - sandbox->still_since);
    sandbox->still_since = 0;
    sandbox->takes_no_calls = false;
    if (sealed) {
        capture_unref(sandbox->lineage);
        sandbox->lineage = capture_ref(sealed);
    }
    sandbox->backend->resume(sandbox, sealed != NULL, callback, userdata);
}

void sandbox_note_starved(struct sandbox *sandbox, bool is_starved) {
    if (sandbox->starved_since && !is_starved) {
        sandbox->fed_at = monotonic_now();
        agent_calls_postpone(sandbox, sandbox->fed_at - sandbox->starved_since);
    }
    sandbox->starved_since = is_starved ? sandbox->starved_since ?: monotonic_now() : 0;
}

void sandbox_died(struct sandbox *sandbox, const char *why) {
    if (sandbox->is_dead)
        return;
    sandbox->is_dead = true;
    snprintf(sandbox->last_words, sizeof sandbox->last_words, "%s", why);
    if (sandbox->on_death)
        sandbox->on_death(sandbox);
    agent_calls_abort(sandbox);
}

void sandbox_abandon(struct sandbox *sandbox) {
    sandbox->on_death = NULL;
    if (sandbox->alias)
        *sandbox->alias = NULL;
    sandbox->alias = NULL;
    sandbox_died(sandbox, "the sandbox was destroyed");
}

static void notify(struct destruction *destruction) {
    if (destruction->callback)
        destruction->callback(destruction->userdata);
    destruction->callback = NULL;
}

static void remove_files(struct job *job) {
    struct destruction *destruction = CONTAINER_OF(job, struct destruction, job);
    struct sandbox *sandbox = destruction->sandbox;
    if (destruction->flags & DESTROY_KEEP_CONSOLE && !destruction->must_retry)
        folder_keep_console(sandbox->id);
    unlink(mounted_disk_path(sandbox->slot).text);
    int result = sandbox->id[0] ? folder_remove(sandbox->id) : 0;
    destruction->must_retry = result == -EMFILE || result == -ENFILE || result == -ENOMEM;
    if (!destruction->must_retry)
        return;
    /* Under another name, since a session that resumes needs this one. */
    const struct folder_path folder = folder_path(sandbox->id, NULL);
    random_id(sandbox->id, SANDBOX_ID_RANDOM_CHARS + 1);
    rename(folder.text, folder_path(sandbox->id, NULL).text);
}

static void on_freed(void *userdata);

static void on_retry(struct timer *timer) {
    on_freed(CONTAINER_OF(timer, struct destruction, retry));
}

/* Only now, with its cgroup and its files gone, may its uid be used again. */
static void on_files_removed(struct job *job) {
    struct destruction *destruction = CONTAINER_OF(job, struct destruction, job);
    if (destruction->must_retry) {
        timer_start(&destruction->retry, REMOVAL_RETRY_DELAY, on_retry);
        notify(destruction);
        return;
    }
    if (destruction->sandbox->slot >= 0)
        slot_release(destruction->sandbox->slot);
    free_sandbox(destruction->sandbox);
    list_remove(&destruction->link);
    metric_observe(METRIC_CLEANUP_SECONDS, monotonic_now() - destruction->began, NO_LABELS);
    notify(destruction);
    free(destruction);
}

static void on_freed(void *userdata) {
    struct destruction *destruction = userdata;
    submit_long_job(&destruction->job, remove_files, on_files_removed);
}

static void on_killed(void *userdata, int error, int unused) {
    struct destruction *destruction = userdata;
    if (error == 0 && !(destruction->flags & DESTROY_AND_WAIT))
        notify(destruction);
}

void sandbox_destroy(struct sandbox *sandbox, enum destroy_flags flags,
                     void (*callback)(void *userdata), void *userdata) {
    struct destruction *destruction = NEW(struct destruction);
    *destruction = (struct destruction){
        .sandbox = sandbox, .flags = flags, .callback = callback, .userdata = userdata};
    destruction->began = monotonic_now();
    list_append(&destructions, &destruction->link);
    sandbox_abandon(sandbox);
    control_release(sandbox);
    if (sandbox->slot < 0)
        on_freed(destruction);
    else
        slot_kill(sandbox->slot, on_killed, on_freed, destruction);
}

bool shape_equal(const struct shape *a, const struct shape *b) {
    return a->image == b->image && a->vcpus == b->vcpus && a->memory_bytes == b->memory_bytes &&
           a->disk_bytes == b->disk_bytes && a->processes == b->processes;
}
