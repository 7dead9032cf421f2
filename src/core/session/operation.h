/* A session's changes, pauses, resumes, snapshots and forks take turns, since each starts from what
 * the one before has left. The session may end at any moment of one. */
#pragma once

#include "lib/list.h"
#include "lib/loop.h"

struct session;

/* Embedded in the record of whatever it does. */
struct errand {
    struct link link;
    struct timer timer;
    struct session *session;
    void (*begin)(struct errand *errand);
    bool wakes; /* the session, if that is paused */
};

/* Holds a reference to the session until it ends. May call `begin` at once. */
void errand_queue(struct errand *errand, struct session *session,
                  void (*begin)(struct errand *errand));
void errand_end(struct errand *errand);

bool errands_will_wake(const struct session *session);
/* In all sessions. */
size_t errands_count(void);
