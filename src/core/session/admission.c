#include "core/session/admission.h"

#include <errno.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>

#include "core/db/switches.h"
#include "core/session/fleet_interface.h"
#include "core/session/settings.h"
#include "lib/text.h"
#include "lib/wait.h"

const char *const resource_names[RESOURCE_COUNT] = {"sessions", "vcpus", "memory_bytes",
                                                    "disk_bytes"};

struct asking {
    struct reservation *reservation;
    struct tenant *tenant;
    const struct resources *wanted;
    bool ignores_drain;
    struct future done;
};

const struct fleet_interface *fleet;

static struct resources committed;
static struct headroom recent; /* the nearer it is to running out, the more often it is measured */
static uint64_t disk_taken;
static bool is_stopping;

struct resources resources_of(uint64_t vcpus, uint64_t memory_bytes, uint64_t disk_bytes) {
    return (struct resources){{1, vcpus, memory_bytes, disk_bytes}};
}

const struct resources *admission_committed(void) {
    return &committed;
}

static uint64_t memory_capacity(void) {
    static struct sysinfo system;
    if (system.totalram == 0)
        sysinfo(&system);
    const struct session_settings *settings = session_settings();
    uint64_t total = system.totalram * system.mem_unit;
    return (uint64_t)((double)(total - MIN(settings->reserved_memory_bytes, total)) *
                      settings->memory_overcommit);
}

struct headroom admission_headroom(void) {
    const struct session_settings *settings = session_settings();
    recent = settings->memory_overcommit > 1 ? headroom_measure(settings->reserved_memory_bytes)
                                             : (struct headroom){INT64_MAX / 2, INT64_MAX / 2};
    return recent;
}

int64_t admission_spare_memory(void) {
    if (headroom_shortfall(&recent) > 0)
        return -headroom_shortfall(&recent);
    return (int64_t)(memory_capacity() - committed.of[RESOURCE_MEMORY]);
}

/* The state folder is the working folder. */
int64_t admission_spare_disk(void) {
    struct statvfs disk = {0};
    statvfs(".", &disk);
    return (int64_t)(disk.f_bavail * disk.f_frsize - session_settings()->reserved_disk_bytes);
}

void admission_note_disk_taken(uint64_t bytes) {
    disk_taken = bytes;
}

struct resources admission_capacity(void) {
    static int cpus;
    cpus = cpus ?: get_nprocs();
    const struct session_settings *settings = session_settings();
    int64_t spare = admission_spare_disk();
    double disk = spare <= 0 ? 0
                             : (double)spare * settings->disk_overcommit +
                                   (double)MIN(disk_taken, committed.of[RESOURCE_DISK]);
    return (struct resources){{settings->max_sessions, (uint64_t)(cpus * settings->cpu_overcommit),
                               memory_capacity(), (uint64_t)MIN(disk, (double)(INT64_MAX / 2))}};
}

static int fail_for_want_of(enum resource resource, uint64_t capacity, struct failure *failure) {
    if (resource == RESOURCE_SESSIONS)
        return fail(failure, -EBUSY, "this host is at its limit of %lu sessions", capacity);
    if (resource == RESOURCE_VCPUS)
        return fail(failure, -EBUSY,
                    "this host has given out %lu of its %lu vCPUs (cpu_overcommit)",
                    committed.of[resource], capacity);
    bool is_memory = resource == RESOURCE_MEMORY;
    return fail(failure, -EBUSY, "this host has given out %lu of its %lu MiB of %s",
                committed.of[resource] / MIB, capacity / MIB,
                is_memory ? "memory (memory_overcommit)" : "disk (disk_overcommit, reserved_disk)");
}

static bool has_several_tenants(void) {
    return tenants_all()->next != tenants_all()->previous;
}

int admission_check_host(const struct tenant *tenant, const struct resources *wanted,
                         struct failure *failure) {
    struct resources capacity = admission_capacity();
    bool takes_from_others = false, is_shed = false;
    bool is_low = tenant && equal(json_get_string(tenant->policy, "priority"), "low");
    if (wanted->of[RESOURCE_MEMORY] > 0 && headroom_shortfall(&recent) > 0)
        return fail(failure, -EBUSY, "this host's memory is nearly full: %ld MiB are spare",
                    MAX(recent.spare, 0) / (int64_t)MIB);
    for (enum resource each = 0; each < RESOURCE_COUNT; each++) {
        uint64_t total = committed.of[each] + wanted->of[each];
        uint64_t kept =
            (uint64_t)((double)capacity.of[each] * (double)session_settings()->kept_percent / 100);
        if (total > capacity.of[each] && wanted->of[each] > 0)
            return fail_for_want_of(each, capacity.of[each], failure);
        is_shed |= is_low && wanted->of[each] > 0 &&
                   (double)total > (double)capacity.of[each] *
                                       (double)session_settings()->shed_low_percent / 100;
        takes_from_others |= tenant && wanted->of[each] > 0 && total > capacity.of[each] - kept &&
                             tenant->held.of[each] >= kept;
    }
    if (is_shed)
        return fail(failure, -EBUSY,
                    "this host is over %lu%% full, and the tenant %s has low priority",
                    session_settings()->shed_low_percent, tenant->name);
    return takes_from_others && has_several_tenants()
               ? fail(failure, -EBUSY,
                      "this host is nearly full, and keeps the rest for tenants that have less")
               : 0;
}

static int check(const struct tenant *tenant, const struct resources *wanted, bool ignores_drain,
                 struct failure *failure) {
    if (fleet && fleet->check(failure) < 0)
        return failure->error;
    if (is_stopping || (switch_is_on(SWITCH_DRAIN) && !ignores_drain))
        return fail(failure, -EBUSY,
                    is_stopping ? "the daemon is stopping" : "this host is drained");
    if (tenant &&
        tenant_sessions(tenant) + wanted->of[RESOURCE_SESSIONS] > tenant_max_concurrent(tenant))
        return fail(failure, -EDQUOT, "the tenant %s %s its limit of %lu sessions; delete %s",
                    tenant->name, wanted->of[RESOURCE_SESSIONS] > 1 ? "would pass" : "is at",
                    tenant_max_concurrent(tenant),
                    wanted->of[RESOURCE_SESSIONS] > 1 ? "some" : "one");
    return admission_check_host(tenant, wanted, failure);
}

int admission_check(const struct tenant *tenant, const struct resources *wanted,
                    struct failure *failure) {
    return check(tenant, wanted, false, failure);
}

void reservation_take(struct reservation *reservation, struct tenant *tenant,
                      const struct resources *resources) {
    *reservation = (struct reservation){tenant_ref(tenant), *resources};
    admission_take(tenant, resources);
}

void reservation_release(struct reservation *reservation) {
    if (reservation->tenant)
        admission_release(reservation->tenant, &reservation->resources);
    tenant_unref(reservation->tenant);
    reservation->tenant = NULL;
}

/* Others may have filled the host during the wait. */
static void on_quota_leased(void *userdata, const struct failure *refusal) {
    struct asking *asking = userdata;
    struct failure failure;
    if (!refusal && check(asking->tenant, asking->wanted, asking->ignores_drain, &failure) < 0)
        refusal = &failure;
    if (!refusal)
        reservation_take(asking->reservation, asking->tenant, asking->wanted);
    tenant_unref(asking->tenant);
    future_set(&asking->done, refusal);
}

int admission_reserve(struct reservation *reservation, struct tenant *tenant,
                      const struct resources *wanted, bool ignores_drain, struct failure *failure) {
    if (check(tenant, wanted, ignores_drain, failure) < 0)
        return failure->error;
    if (!fleet || wanted->of[RESOURCE_SESSIONS] == 0) {
        reservation_take(reservation, tenant, wanted);
        return 0;
    }
    struct asking asking = {reservation, tenant_ref(tenant), wanted, ignores_drain};
    fleet->lease_quota(tenant, wanted->of[RESOURCE_SESSIONS], on_quota_leased, &asking);
    return future_await(&asking.done, NULL, failure);
}

uint64_t admission_room(const struct resources *each) {
    struct resources capacity = admission_capacity();
    uint64_t room = headroom_shortfall(&recent) > 0 ? 0 : INT32_MAX;
    for (enum resource which = 0; which < RESOURCE_COUNT; which++)
        room = MIN(room, (capacity.of[which] - MIN(committed.of[which], capacity.of[which])) /
                             MAX(each->of[which], 1));
    return room;
}

void admission_take(struct tenant *tenant, const struct resources *resources) {
    for (enum resource each = 0; each < RESOURCE_COUNT; each++) {
        committed.of[each] += resources->of[each];
        tenant->held.of[each] += resources->of[each];
    }
}

void admission_release(struct tenant *tenant, const struct resources *resources) {
    for (enum resource each = 0; each < RESOURCE_COUNT; each++) {
        committed.of[each] -= resources->of[each];
        tenant->held.of[each] -= resources->of[each];
    }
    if (fleet)
        fleet->note_release(tenant);
}

void admission_stop(void) {
    is_stopping = true;
}

bool admission_is_open(void) {
    return !is_stopping && !switch_is_on(SWITCH_DRAIN);
}

bool admission_is_stopped(void) {
    return is_stopping;
}
