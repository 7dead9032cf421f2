/* A folder of etcd, kept in memory by a watch. Whenever the watch ends, the folder is read afresh,
 * and the differences count as changes. It cannot resume by its revision: an etcd that was emptied
 * or restored meanwhile gives the same numbers to other changes, and says nothing of it. */
#pragma once

#include "lib/fleet/etcd.h"
#include "lib/list.h"
#include "lib/loop.h"

struct mirror {
    const char *folder;
    /* Both are optional. The first hears of each key, and the second of the end of each batch. */
    void (*changed)(const char *key);
    void (*settled)(void);

    json_t *entries;  /* by whole key, as etcd_entry gives them. NULL until the first reading */
    int64_t revision; /* up to which it has every change */

    struct link link;
    struct http watch;
    struct buffer stream;
    struct timer timer, reading_timer;
    unsigned turn;
    bool is_loading, must_load;
    uint64_t loaded_at;     /* monotonic */
    json_t *loaded, *noted; /* while it is loading */
    int64_t loaded_revision;
};

void mirror_start(struct mirror *mirror);
/* NULL if there is none. */
const json_t *mirror_entry(const struct mirror *mirror, const char *key);
/* What a call of our own has written or read, ahead of the watch. */
void mirror_note(struct mirror *mirror, const char *key, const char *value, int64_t revision);
void mirrors_reload(void);
/* Whether each has been read since then, and since its watch last ended. */
bool mirrors_are_loaded(void);
