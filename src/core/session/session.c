#include "core/session/session.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/image/artifacts.h"
#include "core/session/admission.h"
#include "lib/allocate.h"
#include "lib/log.h"

const struct session_events *session_events;

/* The sessions whose end is not yet on record. It holds a reference to each. */
static void *table;
static struct link live = LIST_INITIALIZER(live);
static size_t live_count;

struct session *session_new(const char *id, json_t *settings) {
    struct session *session = NEW(struct session);
    snprintf(session->id, sizeof session->id, "%s", id);
    session->state = SESSION_STARTING;
    session->settings = settings;
    list_init(&session->open_execs.execs);
    list_init(&session->waiting_operations);
    list_init(&session->network.broker.calls);
    memcpy(session->ended_by, ACTOR_SYSTEM, sizeof ACTOR_SYSTEM);
    return session_ref(session);
}

struct session *session_ref(struct session *session) {
    session->references++;
    return session;
}

void session_unref(struct session *session) {
    if (!session || --session->references > 0)
        return;
    usage_history_free(&session->history);
    traffic_free(&session->network.traffic);
    json_decref(session->network.secrets);
    json_decref(session->network.names);
    json_decref(session->suspicion.probed);
    json_decref(session->settings);
    json_decref(session->host_class);
    json_decref(session->end_details);
    free(session);
}

void session_release(struct session **session) {
    session_unref(*session);
}

const char *session_tenant_name(const struct session *session) {
    return json_get_string(session->settings, "tenant");
}

uint64_t session_limit(const struct session *session, const char *name) {
    return json_get_integer(json_object_get(session->settings, "limits"), name);
}

uint64_t written_volume_bytes(const json_t *settings) {
    const json_t *volumes = json_object_get(settings, "volumes");
    uint64_t bytes = 0;
    for (size_t i = 0; i < json_array_size(volumes); i++)
        bytes += json_get_integer(json_array_get(volumes, i), "size_bytes");
    return bytes;
}

struct resources session_needs(const struct session *session) {
    return resources_of(json_get_integer(session->settings, "vcpus"),
                        json_get_integer(session->settings, "memory_bytes"),
                        session_limit(session, "disk_bytes") / MIB * MIB +
                            written_volume_bytes(session->settings));
}

struct audit_entry session_entry(const struct session *session, const char *kind, const char *actor,
                                 json_t *details) {
    return (struct audit_entry){kind, actor, session_tenant_name(session), session->id, details};
}

/* A measure that was overtaken by a later one, or whose cgroup has gone, is left out. */
void session_note_usage(struct session *session, const struct usage *usage) {
    if (usage->cpu_time < session->usage.cpu_time)
        return;
    uint64_t peak = MAX(session->usage.peak_memory_bytes, usage->peak_memory_bytes);
    session->usage = *usage;
    session->usage.peak_memory_bytes = peak;
    usage_history_note(&session->history, usage);
}

static int by_id(const void *a, const void *b) {
    return strcmp(a, b);
}

static void update_claim(struct session *session) {
    enum session_claim claim = session_states[session->state].claim;
    struct resources claimed = {0};
    if (claim == CLAIMS_ALL || (claim == CLAIMS_MEMORY && session->residence == RESIDES_IN_MEMORY))
        claimed = session_needs(session);
    if (claim == CLAIMS_MEMORY)
        claimed.of[RESOURCE_SESSIONS] = claimed.of[RESOURCE_VCPUS] = 0;
    if (memcmp(&claimed, &session->resources, sizeof claimed) == 0)
        return;
    admission_take(session->tenant, &claimed);
    admission_release(session->tenant, &session->resources);
    session->resources = claimed;
}

void session_register(struct session *session, struct tenant *tenant) {
    if (!tsearch(session_ref(session), &table, by_id))
        abort();
    if (!tenant)
        return;
    list_append(&live, &session->link);
    live_count++;
    session->tenant = tenant_ref(tenant);
    tenant->paused += session_is_paused(session);
    update_claim(session);
    artifacts_hold_for(session->settings);
}

void session_forget(struct session *session) {
    tdelete(session, &table, by_id);
    session_unref(session);
}

struct session *session_in_memory(const char *id) {
    struct session *const *found = tfind(id, &table, by_id);
    return found ? *found : NULL;
}

const struct link *sessions_live(void) {
    return &live;
}

size_t sessions_live_count(void) {
    return live_count;
}

void session_move(struct session *session, enum session_state state) {
    const struct session_state_row *from = &session_states[session->state];
    if (!session_is_live(session) && state != SESSION_TERMINATED)
        return;
    if (!(from->next & 1u << state)) {
        log_error("session %s cannot move from state %d to %d", session->id, session->state, state);
        abort();
    }
    session->state = state;
    if (!session->tenant)
        return;
    session->tenant->paused += session_is_paused(session) - from->is_paused;
    update_claim(session);
}

void session_reside(struct session *session, enum residence residence) {
    if (!session_is_live(session))
        return;
    session->residence = residence;
    update_claim(session);
}

void session_begin_request(struct session *session) {
    session_ref(session)->requests_open++;
}

void session_end_request(struct session *session, bool was_use) {
    session->requests_open--;
    if (was_use)
        session->last_request = monotonic_now();
    session_unref(session);
}

void session_end(struct session *session, enum end_reason reason, json_t *details) {
    if (!session_is_live(session)) {
        json_decref(details);
        return;
    }
    bool is_on_record = session->state != SESSION_STARTING;
    session_move(session, SESSION_TERMINATING);
    session->cancellation.cause = "the session has ended";
    session->reason = reason;
    session->end_details = details;
    session->ended = wall_now();
    if (session->tenant) {
        list_remove(&session->link);
        live_count--;
        artifacts_release_for(session->settings);
        tenant_unref(session->tenant);
        session->tenant = NULL;
    }
    session_events->ended(session, is_on_record);
}

void session_end_for_quota(struct session *session, const char *limit) {
    session_end(session, END_QUOTA, json_pack("{s:s}", "cause", limit));
}
