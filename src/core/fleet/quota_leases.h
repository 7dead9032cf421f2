/* A tenant's max_concurrent, across the fleet. Each host has a quota lease of it in etcd: its
 * sessions, and a few to spare while the tenant is far from its limit. Most creates fit in that,
 * and wait for nothing.
 *
 * A host writes its new quota lease and reads all the others in one transaction, and uses only what
 * is left beside those. Of any two hosts, the later has seen the earlier, so the sum never passes
 * the limit. */
#pragma once

#include "core/tenant/tenant.h"

typedef void quota_lease_callback(void *userdata, const struct failure *failure);

void quota_leases_start(void);
/* Calls back, perhaps at once, when the tenant may hold `count` more sessions, which the callback
 * must take before it returns. Fails with -EDQUOT, or with -EBUSY if the fleet is out of reach. */
void quota_lease_obtain(struct tenant *tenant, uint64_t count, quota_lease_callback *callback,
                        void *userdata);
/* A create is likely to follow. What it needs is asked for now, in the same call to etcd as
 * whatever it has to wait for first. `tenant` may be NULL. */
void quota_lease_expect(struct tenant *tenant);
/* It holds fewer now. */
void quota_lease_note_release(const struct tenant *tenant);
/* For another host: gives up what is spare, and calls back once etcd knows or cannot be told. */
void quota_lease_recall(const struct tenant *tenant, quota_lease_callback *callback,
                        void *userdata);
/* This host was found lost, so the others no longer count its quota leases. */
void quota_leases_give_up(void);
