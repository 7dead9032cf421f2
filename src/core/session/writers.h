/* Sessions that write to volumes. A volume names its writer from that session's start until its
 * last commit, so whichever daemon comes next can finish what a crash has left. */
#pragma once

#include "core/session/session.h"

/* The working copies for a sandbox that is to start. It starts zeroed. */
struct working_copies {
    json_t *volumes;  /* as a shape has them; NULL if it writes to none */
    json_t *reserved; /* the keys of those that no other create on this host may ask for */
};

void working_copies_release(struct working_copies *copies);
#define AUTO_WORKING_COPIES __attribute__((cleanup(working_copies_release)))

/* For a session with these settings; `id` is NULL unless it is one that resumes. Both fail with
 * -EBUSY if another session writes to one of them. */
WAITS int writers_prepare(struct tenant *tenant, const json_t *settings, const char *id,
                          struct working_copies *copies, struct shape *shape,
                          struct failure *failure);
/* Before any of the user's processes runs. */
WAITS int writers_begin(struct session *session, const struct working_copies *copies,
                        struct failure *failure);

/* For one that is quiesced. Gives its settings with the new versions, if it writes to any volume.
 */
WAITS int writers_commit(struct session *session, const char *actor, json_t **ret_settings,
                         struct failure *failure);
/* Lets go of such settings, and of their artifacts. */
void committed_release(json_t **settings);
#define AUTO_COMMITTED __attribute__((cleanup(committed_release)))
/* A copy of a writer keeps its changes to itself. */
json_t *volumes_for_copy(const json_t *settings);

/* For one whose sandbox has gone. One in the store stays the writer. */
WAITS void writers_drop_copies(struct session *session);
WAITS void writers_finish(const struct session *session);

/* Waits a while for a writer that is about to finish, and perhaps for the version to arrive. */
WAITS void volume_await(struct tenant *tenant, const char *name, bool needs_version);
/* Sees to writers that have ended here, and have not been finished; now, and until none is left. */
void writers_review(void);
