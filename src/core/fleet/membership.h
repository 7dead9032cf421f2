/* This host's own place in the fleet: joining, its lease and its report; and finding others
 * lost.
 */
#pragma once

#include "lib/fleet/etcd.h"

struct membership {
    const char *name;
    json_t *record;          /* for the roll. Its "id" tells hosts of one name apart */
    json_t *(*report)(void); /* a new one */
    /* The fleet has given this host's sessions up. It joins again once this returns true. */
    bool (*give_up)(void);
};

void membership_start(const struct membership *membership);
const char *membership_name(void);
bool membership_is_in_charge(const char *subject, json_t *host_class);
/* Sends the report soon, if it has changed. */
void membership_report(void);

/* Whether it has joined, and its last renewal succeeded. Fails with -EHOSTUNREACH and the cause. */
int membership_check(struct failure *failure);
/* Whether it had joined, and has been out of touch for no longer than the grace. */
bool membership_is_in_grace(void);
/* Another for each time that it joins. Zero while it has not. */
int64_t membership_term(void);
/* For a transaction that must fail if this host has been found lost. */
json_t *membership_condition(void);

/* Takes a lost host off the roll. */
void membership_forget(const char *name, etcd_callback *callback, void *userdata);
