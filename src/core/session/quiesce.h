/* Stopping a session's guest and letting it go on, within an operation. The agent freezes the
 * user's processes first and thaws them last, so that a copy is repaired before any of them runs.
 */
#pragma once

#include "core/session/session.h"

/* It stops even a guest whose agent does not answer. After a failure, the guest runs. */
WAITS int session_quiesce(struct session *session, struct failure *failure);
WAITS int session_unquiesce(struct session *session, struct failure *failure);
/* The last step of the second alone, for a copy. */
WAITS int session_thaw(struct session *session, struct failure *failure);
/* The first step of the first alone. Its volumes are then whole on the host. */
WAITS int session_freeze(struct session *session, struct failure *failure);

/* Of one that has a sandbox. A capture that is not whole is for a fork. It commits the volumes as
 * writers_commit does, and without `ret_capture` does only that. It may give either after a failure
 * too. */
WAITS int session_capture(struct session *session, bool is_whole, const char *actor,
                          struct capture **ret_capture, json_t **ret_settings,
                          struct failure *failure);
/* Packs its files as they are at one moment. `sandbox` is its own, or a copy. A paused one stays
 * frozen throughout. */
WAITS int session_pack(struct session *session, struct sandbox *sandbox, int archive, uint64_t room,
                       struct failure *failure);
