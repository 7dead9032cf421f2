#include "core/session/network/repair.h"

#include "core/session/pause.h"
#include "core/session/resume.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"

static void on_stored(void *session, const struct failure *failure) {
    session_resume_unasked(session);
}

/* Under gVisor the guest's link ends with its gateway, and only a new sandbox has another. */
static void on_applied(void *userdata, const struct failure *failure) {
    AUTO_FREE struct errand *errand = userdata;
    struct session *session = errand->session;
    if (failure && session_is_live(session) && sandbox_can_capture(session->sandbox))
        session_shelve(session, "network", on_stored, session);
    else if (failure && session_is_live(session))
        log_warning("session %s gets no new gateway: %s", session->id, failure->text);
    errand_end(errand);
}

static void begin(struct errand *errand) {
    struct session *session = errand->session;
    struct failure paused;
    fail(&paused, -EAGAIN, "it is paused");
    if (!session_is_live(session) || !session->sandbox || session->network.gateway)
        on_applied(errand, NULL);
    else if (session->state == SESSION_PAUSED)
        on_applied(errand, &paused);
    else
        network_apply(session, on_applied, errand);
}

void network_repair(struct session *session) {
    errand_queue(NEW(struct errand), session, begin);
}
