#include "core/session/change.h"

#include "core/session/fleet_interface.h"
#include "core/session/network/network.h"
#include "core/session/records.h"
#include "core/session/timers.h"

int session_change(struct session *session, json_t *settings, json_t *secrets, const char *actor,
                   struct failure *failure) {
    uint64_t timeout = session_is_paused(session) ? 0 : json_get_duration(settings, "timeout_s");
    uint64_t expires = timeout ? MAX(wall_now(), session->created) + timeout : session->expires;
    uint64_t ttl = json_get_duration(settings, "paused_ttl_s");
    if (ttl && session_is_paused(session) && !session_is_evicted(session))
        expires = MIN(session->paused_at + ttl, session_end_of_life(session));
    struct transaction *transaction = transaction_new();
    record_change(session, settings, secrets, expires, actor, transaction);
    if (transaction_commit_and_wait(transaction, NULL, failure) < 0)
        return failure->error;
    json_object_update(session->settings, settings);
    json_decref(session->network.secrets);
    session->network.secrets = json_incref(secrets);
    session->expires = expires;
    session_restart_timers(session);

    bool is_for_network =
        json_object_get(settings, "network") || json_object_get(settings, "secrets");
    if (is_for_network && !session_is_paused(session))
        return 1;
    /* A paused guest is told when it resumes. */
    if (is_for_network)
        networks_review(session->tenant);
    if (session->residence == RESIDES_PARKED)
        session_reside(session, RESIDES_IN_STORE);
    if (fleet)
        fleet->publish(session, IGNORED);
    return 0;
}
