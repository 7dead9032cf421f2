#include "core/session/packing.h"

#include "core/sandbox/agent_call.h"
#include "core/sandbox/workspace.h"
#include "core/session/quiesce.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

/* The steps follow each other from the bottom of this file to its top. A failure is kept while the
 * session is put back as it was. */
struct packing {
    struct session *session;
    struct sandbox *sandbox;
    int archive;
    uint64_t room, began;
    bool was_still;
    struct failure failure;
    control_callback *callback;
    void *userdata;
};

static void note(struct packing *packing, const struct failure *failure) {
    if (failure && !packing->failure.error)
        packing->failure = *failure;
}

static void finish(void *userdata, const struct failure *failure) {
    AUTO_FREE struct packing *packing = userdata;
    note(packing, failure);
    packing->callback(packing->userdata, packing->failure.error ? &packing->failure : NULL);
}

/* Returns false, having finished, if the session has ended. */
static bool goes_on(struct packing *packing, const struct failure *failure) {
    note(packing, failure);
    if (session_is_live(packing->session))
        return true;
    fail(&packing->failure, -ESHUTDOWN, "the session has ended");
    finish(packing, NULL);
    return false;
}

static void put_back(void *userdata, const struct failure *failure) {
    struct packing *packing = userdata;
    struct sandbox *sandbox = packing->sandbox;
    if (!goes_on(packing, failure))
        return;
    sandbox->is_being_packed = false;
    agent_calls_postpone(sandbox, monotonic_now() - packing->began);
    if (sandbox != packing->session->sandbox)
        finish(packing, NULL);
    else if (packing->was_still)
        session_still(packing->session, finish, packing);
    else
        session_thaw(packing->session, finish, packing);
}

static void pack(void *userdata, json_t *reply, const struct failure *failure) {
    struct packing *packing = userdata;
    if (failure || !session_is_live(packing->session)) {
        put_back(packing, failure);
        return;
    }
    packing->sandbox->is_being_packed = true;
    workspace_pack(packing->sandbox, packing->archive, packing->room, put_back, packing);
}

/* The agent in a guest that release 0.1.0 has started packs nothing until it is thawed. */
static void on_frozen(void *userdata, json_t *reply, const struct failure *failure) {
    struct packing *packing = userdata;
    if (failure || json_get_bool(reply, "packs_frozen") || !session_is_live(packing->session))
        pack(packing, NULL, failure);
    else
        agent_inquire(packing->sandbox,
                      json_pack("{s:s, s:I}", "op", "thaw", "time_us", (json_int_t)wall_now()),
                      pack, packing);
}

static void freeze(void *userdata, const struct failure *failure) {
    struct packing *packing = userdata;
    if (failure || !session_is_live(packing->session))
        put_back(packing, failure);
    else
        agent_inquire(packing->sandbox, json_pack("{s:s, s:b}", "op", "freeze", "settles", true),
                      on_frozen, packing);
}

void session_pack(struct session *session, struct sandbox *sandbox, int archive, uint64_t room,
                  control_callback *callback, void *userdata) {
    struct packing *packing = NEW(struct packing);
    *packing = (struct packing){session,
                                sandbox,
                                archive,
                                room,
                                monotonic_now(),
                                sandbox->still_since != 0,
                                .callback = callback,
                                .userdata = userdata};
    open_execs_stop_clock(&session->open_execs, wall_now());
    if (packing->was_still)
        sandbox_resume(sandbox, NULL, freeze, packing);
    else
        freeze(packing, NULL);
}
