#include "core/session/pool.h"

#include <string.h>
#include <sys/sysinfo.h>

#include "core/sandbox/launch.h"
#include "core/sandbox/lifecycle.h"
#include "core/sandbox/warm_up.h"
#include "core/session/admission.h"
#include "core/session/demand.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"

/* After a claim, the new session's first command gets the CPU before the refill does. */
#define REFILL_DELAY (50 * MILLISECOND)
#define REVIEW_PERIOD (5 * SECOND)
#define REST_AFTER_FAILURE (5 * SECOND)
/* Most of the host's ability to start sandboxes is left to creates. */
#define STARTS_PER_REFILL 6

struct pool {
    struct link link;
    struct shape shape;
    uint64_t least;
    struct demand demand;
    struct link members;
    uint64_t ready, refilling, rest_until;
    bool is_healthy;
};

struct member {
    struct link link;
    struct pool *pool;
    struct sandbox *sandbox;
};

static struct link pools = LIST_INITIALIZER(pools);
static struct timer review_timer;
static int refills;
static uint64_t pooled_memory;

static void review(struct timer *timer);

/* An imported image has none unless it asks for one, or has taken the place of a built-in one. */
static bool may_have_pool(const struct shape *shape) {
    const struct image *image = shape->image;
    return !shape->is_one_off && !shape->written_bytes && image->is_ready &&
           (!image->id || json_get_bool(image->manifest, "pool") ||
            image_find(image->name) == image);
}

static struct pool *find_pool(const struct shape *shape) {
    LIST_FOR_EACH (struct pool, pool, &pools, link)
        if (shape_equal(&pool->shape, shape))
            return pool;
    return NULL;
}

static struct pool *pool_for(const struct shape *shape) {
    struct pool *pool = find_pool(shape);
    if (!pool) {
        pool = NEW(struct pool);
        pool->shape = *shape;
        pool->is_healthy = true;
        list_init(&pool->members);
        list_append(&pools, &pool->link);
    }
    return pool;
}

static int64_t spare_memory(void) {
    return admission_spare_memory() - (int64_t)pooled_memory;
}

static uint64_t target_of(const struct pool *pool) {
    uint64_t fits =
        pool->ready + pool->refilling + MAX(spare_memory(), 0) / pool->shape.memory_bytes;
    return admission_is_open() && may_have_pool(&pool->shape)
               ? demand_target(&pool->demand, monotonic_now(), pool->least,
                               MIN(session_settings()->pool_max, fits))
               : 0;
}

static struct sandbox *take_member(struct member *member) {
    struct sandbox *sandbox = member->sandbox;
    sandbox->on_death = NULL;
    member->pool->ready--;
    pooled_memory -= member->pool->shape.memory_bytes;
    list_remove(&member->link);
    free(member);
    return sandbox;
}

static void destroy_oldest_member(struct pool *pool) {
    sandbox_destroy(take_member(LIST_FIRST(&pool->members, struct member, link)), 0, NULL);
}

static void on_member_death(struct sandbox *sandbox) {
    log_warning("pool member %s died: %s", sandbox->id, sandbox->last_words);
    sandbox_destroy(take_member(sandbox->owner), 0, NULL);
    timer_start(&review_timer, REFILL_DELAY, review);
}

static void add_member(struct pool *pool, struct sandbox *sandbox) {
    struct member *member = NEW(struct member);
    *member = (struct member){.pool = pool, .sandbox = sandbox};
    sandbox->path = START_POOL;
    sandbox->owner = member;
    sandbox->on_death = on_member_death;
    list_append(&pool->members, &member->link);
    pool->ready++;
}

/* A first command costs mostly page faults, and running one now takes them ahead of time. But it is
 * more work in all, so a busy host does without. */
WAITS static int warm_up(struct pool *pool, struct sandbox *sandbox, struct failure *failure) {
    return sandbox->is_clone && demand_is_heavy(&pool->demand, monotonic_now(), get_nprocs())
               ? 0
               : sandbox_warm_up(sandbox, pool->shape.image, "true", failure);
}

WAITS static void refill(void *userdata) {
    struct pool *pool = userdata;
    struct sandbox *sandbox;
    struct failure failure;
    uint64_t began = monotonic_now();
    pool->refilling++;
    refills++;
    pooled_memory += pool->shape.memory_bytes;
    int result =
        sandbox_start(&pool->shape, &sandbox, &failure) ?: warm_up(pool, sandbox, &failure);
    pool->refilling--;
    refills--;
    pool->is_healthy = result == 0;
    if (result < 0) {
        log_error("cannot fill the pool of %s: %s: %s", pool->shape.image->reference,
                  sandbox->stage, failure.text);
        pool->rest_until = monotonic_now() + REST_AFTER_FAILURE;
        pooled_memory -= pool->shape.memory_bytes;
        sandbox_destroy(sandbox, 0, NULL);
    } else {
        /* A start that waited for a boot says nothing of the next. */
        if (sandbox->path != START_COLD || pool->demand.rate > 0)
            demand_note_refill(&pool->demand, monotonic_now() - began);
        add_member(pool, sandbox);
    }
    review(&review_timer);
}

/* Of the pools that are short, the one with the fewest members. */
static struct pool *neediest(void) {
    struct pool *found = NULL;
    LIST_FOR_EACH (struct pool, pool, &pools, link) {
        uint64_t has = pool->ready + pool->refilling;
        if (has < target_of(pool) && monotonic_now() >= pool->rest_until &&
            (!found || has < found->ready + found->refilling))
            found = pool;
    }
    return found;
}

void pools_make_room(void) {
    while (spare_memory() < 0) {
        struct pool *fullest = NULL;
        LIST_FOR_EACH (struct pool, pool, &pools, link)
            if (pool->ready > (fullest ? fullest->ready : 0))
                fullest = pool;
        if (!fullest)
            return;
        destroy_oldest_member(fullest);
    }
}

static void review(struct timer *timer) {
    pools_make_room();
    LIST_FOR_EACH (struct pool, pool, &pools, link)
        while (pool->ready > target_of(pool))
            destroy_oldest_member(pool);
    int most = MAX((int)sandbox_starts_at_once() / STARTS_PER_REFILL, 1);
    for (struct pool *pool; refills < most && (pool = neediest());)
        task_start(refill, pool);
    timer_start(timer, REVIEW_PERIOD, review);
}

void pools_review(void) {
    review(&review_timer);
}

void pool_note_arrival(const struct shape *shape) {
    if (may_have_pool(shape))
        demand_note_arrival(&pool_for(shape)->demand, monotonic_now());
}

struct sandbox *pool_claim(const struct shape *shape) {
    struct pool *pool =
        shape->is_one_off || shape->capture || shape->written_bytes ? NULL : find_pool(shape);
    if (!pool || pool->ready == 0)
        return NULL;
    struct sandbox *sandbox = take_member(LIST_FIRST(&pool->members, struct member, link));
    bool is_low = 2 * pool->ready < target_of(pool);
    timer_start(&review_timer, is_low ? 0 : REFILL_DELAY, review);
    return sandbox;
}

int pool_start_sandbox(const struct shape *shape, struct sandbox **ret_sandbox,
                       struct failure *failure) {
    struct pool *pool = may_have_pool(shape) ? pool_for(shape) : NULL;
    int result = sandbox_start(shape, ret_sandbox, failure);
    if (pool) {
        pool->is_healthy |= result == 0;
        timer_start(&review_timer, REFILL_DELAY, review);
    }
    return result;
}

static void keep_warm(struct shape shape) {
    bool is_new = !find_pool(&shape);
    struct pool *pool = pool_for(&shape);
    pool->least = session_settings()->pool_min;
    if (is_new)
        pool->is_healthy = target_of(pool) == 0;
}

static int for_each_warm(const struct session_settings *settings, void (*visit)(struct shape shape),
                         struct failure *failure) {
    AUTO_FREE char *list = copy_string(*settings->warm ? settings->warm : settings->default_image);
    char *rest;
    for (char *pair = strtok_r(list, " ,", &rest); pair; pair = strtok_r(NULL, " ,", &rest)) {
        char *size_name = pair;
        const struct image *image = image_find(strsep(&size_name, ":"));
        const struct size *size = size_find(settings, size_name ?: settings->default_size);
        if (!image || !size)
            return fail(failure, -EINVAL, "[pool] warm: there is no %s \"%s\"",
                        image ? "size" : "image", image ? size_name : pair);
        if (visit)
            visit(shape_of(image, size));
    }
    return 0;
}

int pools_check(const struct session_settings *settings, struct failure *failure) {
    return for_each_warm(settings, NULL, failure);
}

void pools_configure(void) {
    struct failure unused;
    LIST_FOR_EACH (struct pool, pool, &pools, link)
        pool->least = 0;
    for_each_warm(session_settings(), keep_warm, &unused);
    const struct image *image;
    for (size_t i = 0; (image = image_at(i)); i++)
        if (json_get_bool(image->manifest, "pool") && image_is_current(image))
            keep_warm(
                shape_of(image, size_find(session_settings(), session_settings()->default_size)));
    timer_start(&review_timer, 0, review);
}

bool pool_is_healthy(const struct shape *shape) {
    const struct pool *pool = find_pool(shape);
    return !pool || pool->is_healthy || pool->ready > 0;
}

static const char *size_name_of(const struct shape *shape) {
    const struct session_settings *settings = session_settings();
    for (const struct size *size = settings->sizes; size < settings->sizes + settings->size_count;
         size++)
        if (size->vcpus == shape->vcpus && size->memory_bytes == shape->memory_bytes)
            return size->name;
    return "";
}

json_t *pools_describe(void) {
    json_t *list = json_array();
    LIST_FOR_EACH (struct pool, pool, &pools, link)
        if (pool->shape.image->is_ready)
            json_array_append_new(
                list, json_pack("{s:s, s:s, s:I, s:I, s:I}", "image", pool->shape.image->reference,
                                "size", size_name_of(&pool->shape), "ready",
                                (json_int_t)pool->ready, "starting", (json_int_t)pool->refilling,
                                "target", (json_int_t)target_of(pool)));
    return list;
}
