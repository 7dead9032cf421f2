/* The hosts of the fleet, as etcd has them. Each is on the roll from its first start until it is
 * forgotten, and has a report for as long as it renews its lease. */
#pragma once

#include "lib/json.h"
#include "lib/list.h"

#define MEMBER_NAME_CAPACITY 25
#define ROLL_FOLDER "members/roll/"
#define REPORTS_FOLDER "members/reports/"

enum member_state {
    MEMBER_LIVE,
    MEMBER_CUT_OFF, /* its lease has ended, but it may still run its sessions */
    MEMBER_LOST,    /* its sessions are given up */
    MEMBER_STATE_COUNT,
};

extern const char *const member_state_names[MEMBER_STATE_COUNT];

struct member {
    struct link link;
    char name[MEMBER_NAME_CAPACITY];
    enum member_state state;
    json_t *record;   /* "url", "zone", "tier", "cpu" and so on */
    json_t *report;   /* "open", "room" and so on; NULL unless it is live */
    int64_t revision; /* of its record */
    int64_t report_revision;
    uint64_t silent_since;
    bool is_probed;
};

/* `changed` hears of each batch of changes, and may be NULL. */
void members_start(void (*changed)(void));
bool members_are_known(void);
/* In order of their names. A member lasts only until the next change. */
const struct link *members_all(void);
struct member *member_find(const char *name);
/* Of those that are not lost, and at least 1. */
size_t members_count(void);
json_t *member_describe(const struct member *member);

/* One that takes sessions, by chance and in proportion to its room; or NULL. Its record has all the
 * members of `host_class`, an array with at least its items, and `spared` does not list it. */
const struct member *member_choose(json_t *host_class, const json_t *spared);
bool member_has_class(const struct member *member, json_t *host_class);

/* Among those that are not lost. */
bool members_include(json_t *host_class);
/* The live one with that host class that sees to a subject, by a choice that all hosts make alike;
 * or NULL. */
const struct member *member_in_charge(const char *subject, json_t *host_class);
