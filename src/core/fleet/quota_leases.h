/* A tenant's max_concurrent, across the fleet. Each host has a share of it in etcd: its sessions,
 * and a few to spare while the tenant is far from its limit. Most creates fit in that, and wait for
 * nothing.
 *
 * A host writes its new share and reads all the others in one transaction, and uses only what is
 * left beside those. Of any two hosts, the later has seen the earlier, so the sum never passes the
 * limit. */
#pragma once

#include "core/tenant/tenant.h"

typedef void share_callback(void *userdata, const struct failure *failure);

void shares_start(void);
/* Calls back, perhaps at once, when the tenant may hold `count` more sessions, which the callback
 * must take before it returns. Fails with -EDQUOT, or with -EBUSY if the fleet is out of reach. */
void share_obtain(struct tenant *tenant, uint64_t count, share_callback *callback, void *userdata);
/* It holds fewer now. */
void share_note_release(const struct tenant *tenant);
/* For another host: gives up what is spare, and calls back once etcd knows or cannot be told. */
void share_recall(const struct tenant *tenant, share_callback *callback, void *userdata);
/* This host was found lost, so the others no longer count its shares. */
void shares_give_up(void);
