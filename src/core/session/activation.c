#include "core/session/activation.h"

#include "core/session/abuse.h"
#include "core/session/timers.h"
#include "lib/log.h"

static void on_death(struct sandbox *sandbox) {
    struct session *session = sandbox->owner;
    log_warning("session %s died: %s", sandbox->id, sandbox->last_words);
    if (sandbox->hit_quota)
        abuse_note_fatal_hit(session);
    session_end(session,
                sandbox->hit_quota     ? END_QUOTA
                : sandbox->death_error ? END_STORE_FAILED
                                       : END_CRASHED,
                json_pack("{s:o}", "cause", json_repaired_string(sandbox->last_words)));
}

void session_attach(struct session *session, struct sandbox *sandbox) {
    session->sandbox = sandbox;
    sandbox->owner = session;
    sandbox->on_death = on_death;
    sandbox->on_outage = session_events->starved;
    if (sandbox->is_dead)
        on_death(sandbox);
}

void session_activate(struct session *session, struct tenant *tenant, struct sandbox *sandbox) {
    session_register(session, tenant);
    session->last_request = session->usage_stored_at = monotonic_now();
    session->suspicion.cpu_time = session->usage.cpu_time;
    session_restart_timers(session);
    if (sandbox)
        session_attach(session, sandbox);
}
