/* Whether there is room for a session: in its tenant's quota, and on the host. A session counts by
 * what it is promised, from its admission to its end. */
#pragma once

#include "core/sandbox/headroom.h"
#include "core/tenant/tenant.h"

extern const char *const resource_names[RESOURCE_COUNT];

struct resources resources_of(uint64_t vcpus, uint64_t memory_bytes, uint64_t disk_bytes);
struct resources admission_capacity(void);
const struct resources *admission_committed(void);
/* By measure. Unless memory is overcommitted, the promises alone count, and all of it is spare. */
struct headroom admission_headroom(void);
/* What is left for the pools, whose members count by memory alone. It can be negative. */
int64_t admission_spare_memory(void);
/* The free disk, less the reserve. It can be negative. */
int64_t admission_spare_disk(void);
/* What the live sessions have already taken of the disk that they were promised. */
void admission_note_disk_taken(uint64_t bytes);

/* Fails with -EDQUOT for the tenant's quota, and with -EBUSY for the host. `tenant` may be NULL. */
int admission_check(const struct tenant *tenant, const struct resources *wanted,
                    struct failure *failure);
/* Only whether the host has room, even if it is drained. */
int admission_check_host(const struct tenant *tenant, const struct resources *wanted,
                         struct failure *failure);

/* Room that is kept for something which is not a live session yet. It starts zeroed. */
struct reservation {
    struct tenant *tenant;
    struct resources resources;
};

/* After the same check, and in a fleet also that of the tenant's sessions on all hosts. Release it
 * after a failure too. */
WAITS int admission_reserve(struct reservation *reservation, struct tenant *tenant,
                            const struct resources *wanted, bool ignores_drain,
                            struct failure *failure);
/* With no check. */
void reservation_take(struct reservation *reservation, struct tenant *tenant,
                      const struct resources *resources);
void reservation_release(struct reservation *reservation);
#define AUTO_RESERVATION __attribute__((cleanup(reservation_release)))

/* How many more such sessions fit. */
uint64_t admission_room(const struct resources *each);
void admission_take(struct tenant *tenant, const struct resources *resources);
void admission_release(struct tenant *tenant, const struct resources *resources);

/* Refuses every later create. */
void admission_stop(void);
/* Neither stopping nor drained. */
bool admission_is_open(void);
bool admission_is_stopped(void);
