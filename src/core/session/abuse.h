/* The abuse detectors. They go by what the host sees. A guest's report is a hint that can add to
 * the case against its own session, and never takes from it. */
#pragma once

#include "core/session/session.h"

enum detector {
    DETECTOR_MINING,
    DETECTOR_EXHAUSTION,
    DETECTOR_SCANNING,
    DETECTOR_SHARING,
    DETECTOR_COUNT,
};

extern const char *const detector_names[DETECTOR_COUNT];

/* The tenant's "abuse", with the defaults for what it leaves out. */
json_t *abuse_policy(const struct tenant *tenant);

/* Its counters are totals over its life, of which only the growth from now on is news. */
void abuse_note_adoption(struct session *session);
/* After each measure of a live session. */
void abuse_note_sample(struct session *session, uint64_t interval, bool host_is_saturated);
/* `source` is a literal that says where the host saw it. */
void abuse_note_signature(struct session *session, const char *signature, const char *source);
/* A connection was refused, or found nobody there. */
void abuse_note_probe(struct session *session, const char *destination);
/* The guest wants a file-sharing host that its list does not name. */
void abuse_note_sharing(struct session *session, const char *signature);
/* The session's sandbox has died of a limit. */
void abuse_note_fatal_hit(struct session *session);
