#include "core/session/abuse.h"

#include <stdio.h>

#include "core/sandbox/agent_call.h"
#include "core/session/open_execs.h"
#include "core/session/signatures.h"
#include "lib/log.h"
#include "lib/metrics.h"
#include "lib/text.h"

#define INSPECTION_PERIOD (10 * SECOND)
#define PROCESSES_INSPECTED_MAX 16
/* On a saturated host, a miner gets only its share of a CPU. */
#define SATURATED_PART 10
/* A guest that has used less CPU than this part of the time is not woken to be asked. */
#define QUIET_PART 10
#define UNKNOWN UINT64_MAX

const char *const detector_names[DETECTOR_COUNT] = {"mining", "exhaustion", "scanning",
                                                    "file_sharing"};

static json_t *defaults(void) {
    static json_t *made;
    return made =
               made
                   ?: json_pack("{s:s, s:i, s:i, s:s, s:i, s:i, s:s, s:i, s:i, s:s}", "mining",
                                "kill", "mining_cpu_percent", 80, "mining_duration_s", 12,
                                "exhaustion", "report", "exhaustion_hits", 3, "exhaustion_window_s",
                                300, "scanning", "kill", "scanning_destinations", 50,
                                "scanning_window_s", 60, "file_sharing", "report");
}

json_t *abuse_policy(const struct tenant *tenant) {
    json_t *policy = json_copy(defaults());
    json_object_update(policy, json_object_get(tenant->policy, "abuse"));
    return policy;
}

static const json_t *setting(const struct session *session, const char *name) {
    return json_object_get(json_object_get(session->tenant->policy, "abuse"), name)
               ?: json_object_get(defaults(), name);
}

static uint64_t threshold(const struct session *session, const char *name) {
    return json_integer_value(setting(session, name));
}

static bool action_is(const struct session *session, enum detector detector, const char *action) {
    return equal(json_string_value(setting(session, detector_names[detector])), action);
}

/* A session is reported once for each detector. */
static bool is_looking(const struct session *session, enum detector detector) {
    return session_is_live(session) && !action_is(session, detector, "off") &&
           (action_is(session, detector, "kill") ||
            !(session->suspicion.reported & 1u << detector));
}

/* Takes the reference to `evidence`. The end's record has it too, in case this one is lost. */
static void convict(struct session *session, enum detector detector, json_t *evidence) {
    const char *name = detector_names[detector];
    bool kills = action_is(session, detector, "kill");
    AUTO_JSON json_t *finding = json_pack("{s:s, s:s, s:o}", "detector", name, "action",
                                          kills ? "kill" : "report", "evidence", evidence);
    session->suspicion.reported |= 1u << detector;
    log_warning("session %s of %s is %s for %s", session->id, session->tenant->name,
                kills ? "killed" : "reported", name);
    metric_add(kills ? METRIC_ABUSE_KILLS : METRIC_ABUSE_REPORTS, 1, "detector=\"%s\"", name);

    struct transaction *transaction = transaction_new();
    audit_add(transaction, session_entry(session, "abuse", ACTOR_SYSTEM, json_incref(finding)));
    if (kills)
        tenant_flag(session->tenant,
                    json_pack("{s:s, s:s, s:s}", "detector", name, "session", session->id, "time",
                              format_time(wall_now()).text),
                    transaction);
    transaction_commit(transaction, NULL, NULL);
    if (kills)
        session_end(session, END_ABUSE, json_incref(finding));
}

static void convict_of_mining(struct session *session, const char *signature, const char *source) {
    convict(session, DETECTOR_MINING,
            json_pack("{s:I, s:s, s:s}", "busy_s",
                      (json_int_t)(session->suspicion.busy_time / SECOND), "sign", signature,
                      "seen_in", source));
}

static const char *signature_of_process(const json_t *process) {
    return signature_of_program(json_get_string(process, "name") ?: "")
               ?: signature_of_program(json_get_string(process, "program") ?: "")
               ?: signature_of_hash(json_get_string(process, "sha256") ?: "")
               ?: signature_in_arguments(json_object_get(process, "arguments"));
}

static void on_busiest(void *userdata, json_t *reply, const struct failure *failure) {
    struct session *session = userdata;
    const char *signature = NULL;
    for (size_t i = 0; i < PROCESSES_INSPECTED_MAX && !signature; i++)
        signature = signature_of_process(json_array_get(json_object_get(reply, "items"), i));
    if (signature && is_looking(session, DETECTOR_MINING))
        convict_of_mining(session, signature, "process");
    session_unref(session);
}

static void look_for_mining(struct session *session, uint64_t cpu_time, uint64_t interval,
                            bool host_is_saturated) {
    struct suspicion *suspicion = &session->suspicion;
    uint64_t full = interval * threshold(session, "mining_cpu_percent") / 100;
    uint64_t duration = threshold(session, "mining_duration_s") * SECOND;
    /* A pause sets the count back by twice its length, and does not clear it. */
    if (cpu_time >= full / (host_is_saturated ? SATURATED_PART : 1))
        suspicion->busy_time += interval;
    else
        suspicion->busy_time =
            MAX(MIN(suspicion->busy_time, duration), 2 * interval) - 2 * interval;
    if (suspicion->busy_time < duration)
        return;

    const char *in_command = open_execs_signature(&session->open_execs);
    if (in_command) {
        convict_of_mining(session, in_command, "command");
    } else if (*suspicion->signature) {
        convict_of_mining(session, suspicion->signature, suspicion->signature_source);
    } else if (monotonic_now() - suspicion->last_inspection >= INSPECTION_PERIOD) {
        suspicion->last_inspection = monotonic_now();
        agent_inquire(session->sandbox,
                      json_pack("{s:s, s:b}", "op", "busiest", "hashes", signatures_have_hashes()),
                      on_busiest, session_ref(session));
    }
}

/* Returns whether a new one has begun. */
static bool renew(struct streak *streak, uint64_t window_s) {
    bool is_over = streak->count == 0 || monotonic_now() - streak->began > window_s * SECOND;
    if (is_over)
        *streak = (struct streak){.began = monotonic_now()};
    return is_over;
}

static void note_hits(struct session *session, struct streak *streak, uint64_t count,
                      const char *source) {
    if (count == 0 || !is_looking(session, DETECTOR_EXHAUSTION))
        return;
    uint64_t window = threshold(session, "exhaustion_window_s");
    renew(streak, window);
    streak->count += MIN(count, UINT32_MAX);
    if (streak->count >= threshold(session, "exhaustion_hits"))
        convict(session, DETECTOR_EXHAUSTION,
                json_pack("{s:I, s:I, s:s}", "hits", (json_int_t)streak->count, "within_s",
                          (json_int_t)window, "seen_in", source));
}

void abuse_note_probe(struct session *session, const char *destination) {
    struct suspicion *suspicion = &session->suspicion;
    if (!is_looking(session, DETECTOR_SCANNING))
        return;
    uint64_t window = threshold(session, "scanning_window_s");
    suspicion->probed = suspicion->probed ?: json_object();
    if (renew(&suspicion->probes, window))
        json_object_clear(suspicion->probed);
    json_object_set_new(suspicion->probed, destination, json_true());
    suspicion->probes.count = json_object_size(suspicion->probed);
    if (suspicion->probes.count >= threshold(session, "scanning_destinations"))
        convict(session, DETECTOR_SCANNING,
                json_pack("{s:I, s:I, s:s, s:s}", "destinations",
                          (json_int_t)suspicion->probes.count, "within_s", (json_int_t)window,
                          "first", json_object_iter_key(json_object_iter(suspicion->probed)),
                          "last", destination));
}

void abuse_note_sharing(struct session *session, const char *signature) {
    if (is_looking(session, DETECTOR_SHARING))
        convict(session, DETECTOR_SHARING, json_pack("{s:s}", "sign", signature));
}

/* Returns by how much the total has grown. */
static uint64_t advance(uint64_t *total, uint64_t now) {
    *total = *total == UNKNOWN ? now : *total;
    uint64_t growth = MAX(now, *total) - *total;
    *total += growth;
    return growth;
}

static void on_guest_hits(void *userdata, json_t *reply, const struct failure *failure) {
    struct session *session = userdata;
    struct suspicion *suspicion = &session->suspicion;
    suspicion->is_asking = false;
    if (reply)
        note_hits(session, &suspicion->hits,
                  advance(&suspicion->guest_hits, json_get_integer(reply, "hits")), "guest");
    session_unref(session);
}

void abuse_note_adoption(struct session *session) {
    struct suspicion *suspicion = &session->suspicion;
    suspicion->cpu_time = suspicion->host_hits = suspicion->guest_hits = UNKNOWN;
    suspicion->has_news = true;
}

void abuse_note_sample(struct session *session, uint64_t interval, bool host_is_saturated) {
    struct suspicion *suspicion = &session->suspicion;
    uint64_t cpu_time = advance(&suspicion->cpu_time, session->usage.cpu_time);
    note_hits(session, &suspicion->hits, advance(&suspicion->host_hits, session->usage.limit_hits),
              "cgroup");
    if (is_looking(session, DETECTOR_MINING))
        look_for_mining(session, cpu_time, interval, host_is_saturated);

    /* Under KVM it is the guest's kernel that meets these limits. */
    if (is_looking(session, DETECTOR_EXHAUSTION) && !suspicion->is_asking &&
        (suspicion->has_news || cpu_time > interval / QUIET_PART)) {
        suspicion->has_news = false;
        suspicion->is_asking = true;
        agent_inquire(session->sandbox, json_pack("{s:s}", "op", "limits"), on_guest_hits,
                      session_ref(session));
    }
}

void abuse_note_signature(struct session *session, const char *signature, const char *source) {
    snprintf(session->suspicion.signature, sizeof session->suspicion.signature, "%s", signature);
    session->suspicion.signature_source = source;
}

/* Such a session meets its limit once, so it is the tenant's sessions that count together. */
void abuse_note_fatal_hit(struct session *session) {
    note_hits(session, &session->tenant->fatal_hits, 1, "sessions of the tenant");
}
