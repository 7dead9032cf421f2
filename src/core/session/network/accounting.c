#include "core/session/network/accounting.h"

#include "core/sandbox/channel.h"
#include "core/session/records.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/metrics.h"
#include "mayfly/egress_protocol.h"

/* Past this many names that were only refused, or this many hosts with a port, the rest are counted
 * as one. */
#define REFUSED_MAX 200
#define THE_REST "others"
#define RECORDS_PER_S 1
#define RECORDS_BURST (120 * SECOND)
/* Gathers a burst of connections into one record. */
#define FLUSH_DELAY (100 * MILLISECOND)
#define FLUSH_DELAY_MAX (10 * MINUTE)
/* Keeps sums of a lying gateway's counts from overflowing. */
#define COUNT_MAX ((int64_t)1 << 50)

struct flush {
    struct session *session;
    json_t *audited_before; /* by destination */
};

uint64_t traffic_take_connection(struct session *session) {
    uint64_t now = monotonic_now();
    bucket_take(&session->network.connections, now, 1,
                (double)MAX(session_limit(session, "connections_per_s"), 1));
    return bucket_wait(&session->network.connections, now, SECOND + 1);
}

/* What the broker and earlier gateways have moved is no longer this one's to move. */
json_t *gateway_limits(const struct session *session) {
    static const char *const names[] = {"egress_bytes", "download_bytes"};
    json_t *limits = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        int64_t left = (int64_t)session_limit(session, names[i]) -
                       traffic_count_elsewhere(&session->network.traffic, names[i]);
        json_object_set_new(limits, names[i], json_integer(MAX(left, 0)));
    }
    return limits;
}

static void add_record(const struct session *session, const char *kind, json_t *details,
                       json_t *more, struct transaction *transaction) {
    json_object_update_new(details, more);
    audit_add(transaction, session_entry(session, kind, ACTOR_GUEST, details));
}

/* Returns how many. */
static unsigned add_records(const struct session *session, const char *key, const json_t *entry,
                            struct transaction *transaction) {
    const json_t *audited = json_object_get(entry, "audited");
    AUTO_JSON json_t *growth = json_object();
    int64_t any = 0;
    for (size_t i = 0; i < TRAFFIC_COUNTERS; i++) {
        int64_t count = json_get_integer(entry, traffic_counters[i]) -
                        json_get_integer(audited, traffic_counters[i]);
        json_object_set_new(growth, traffic_counters[i], json_integer(count));
        any |= count;
    }
    unsigned added = any != 0;
    if (any)
        add_record(session, "egress.traffic", traffic_identify(key, entry), json_incref(growth),
                   transaction);

    const char *reason;
    json_t *total;
    json_object_foreach (json_object_get(entry, "refusals"), reason, total) {
        json_int_t count = json_integer_value(total) -
                           json_get_integer(json_object_get(audited, "refusals"), reason);
        added += count > 0;
        if (count > 0)
            add_record(session, "egress.denied", traffic_identify(key, entry),
                       json_pack("{s:s, s:I}", "reason", reason, "count", count), transaction);
    }
    return added;
}

void traffic_add_records(const struct session *session, struct transaction *transaction) {
    const char *key;
    json_t *entry;
    json_object_foreach (session->network.traffic.unaudited, key, entry)
        add_records(session, key, entry, transaction);
}

static void flush(struct timer *timer);

static void plan_flush(struct session *session, uint64_t least) {
    struct traffic *traffic = &session->network.traffic;
    uint64_t wait = bucket_wait(&traffic->records, monotonic_now(), RECORDS_BURST);
    if (!traffic->is_flushing && !timer_is_running(&traffic->timer) &&
        json_object_size(traffic->unaudited) > 0)
        timer_start(&traffic->timer, MIN(MAX(wait, least), FLUSH_DELAY_MAX), flush);
}

static void on_flushed(void *userdata, json_t *rows, const struct failure *failure) {
    AUTO_FREE struct flush *done = userdata;
    struct traffic *traffic = &done->session->network.traffic;
    const char *key;
    json_t *audited;
    json_object_foreach (failure ? done->audited_before : NULL, key, audited) {
        json_object_set(json_object_get(traffic->destinations, key), "audited", audited);
        json_object_set(traffic->unaudited, key, json_object_get(traffic->destinations, key));
    }
    traffic->is_flushing = false;
    plan_flush(done->session, failure ? SECOND : FLUSH_DELAY);
    json_decref(done->audited_before);
    session_unref(done->session);
}

/* The marks of what is audited are stored with the records, so a restart repeats and drops nothing.
 */
static void flush(struct timer *timer) {
    struct session *session = CONTAINER_OF(timer, struct session, network.traffic.timer);
    struct traffic *traffic = &session->network.traffic;
    if (!session_is_live(session))
        return;
    struct flush *flushing = NEW(struct flush);
    *flushing = (struct flush){session_ref(session), json_object()};
    struct transaction *transaction = transaction_new();
    const char *key;
    json_t *entry;
    json_object_foreach (traffic->unaudited, key, entry) {
        bucket_take(&traffic->records, monotonic_now(),
                    add_records(session, key, entry, transaction), RECORDS_PER_S);
        json_object_set(flushing->audited_before, key,
                        json_object_get(entry, "audited") ?: json_null());
        json_object_set_new(entry, "audited", traffic_counts_of(entry));
    }
    json_object_clear(traffic->unaudited);
    traffic->is_flushing = true;
    record_usage(session, transaction);
    transaction_commit(transaction, on_flushed, flushing);
}

bool traffic_may_record(struct traffic *traffic) {
    if (bucket_wait(&traffic->records, monotonic_now(), RECORDS_BURST) > 0)
        return false;
    bucket_take(&traffic->records, monotonic_now(), 1, RECORDS_PER_S);
    return true;
}

static void add_count(struct session *session, const char *key, json_t *counts, const char *name,
                      int64_t growth) {
    struct traffic *traffic = &session->network.traffic;
    if (growth <= 0)
        return;
    json_object_set_new(counts, name, json_integer(json_get_integer(counts, name) + growth));
    bool is_out = name == traffic_counters[1], is_in = name == traffic_counters[2];
    traffic->egress_bytes += is_out ? growth : 0;
    traffic->download_bytes += is_in ? growth : 0;
    if (is_out || is_in)
        metric_add(METRIC_EGRESS_BYTES, (double)growth, "direction=\"%s\"", is_out ? "out" : "in");
    json_object_set(traffic->unaudited, key, json_object_get(traffic->destinations, key));
    plan_flush(session, FLUSH_DELAY);
}

static bool has_room_for_refusal(const struct traffic *traffic, unsigned port) {
    size_t alike = 0;
    const char *key;
    json_t *entry;
    json_object_foreach (traffic->destinations, key, entry)
        alike += json_object_get(entry, "host") && !json_get_bool(entry, "is_allowed") &&
                 !json_get_integer(entry, "port") == !port;
    return alike < REFUSED_MAX;
}

void traffic_note_refusal(struct session *session, const char *host, unsigned port,
                          const char *reason) {
    struct traffic *traffic = &session->network.traffic;
    struct destination_text key = destination_of(host, port);
    bool *is_full = &traffic->is_full_of_refusals[port != 0];
    bool fits = json_object_get(traffic->destinations, key.text) ||
                !(*is_full = *is_full || !has_room_for_refusal(traffic, port));
    json_t *entry = fits ? traffic_entry(traffic, key.text, host, port)
                         : traffic_entry(traffic, THE_REST, NULL, 0);
    metric_add(METRIC_EGRESS_REFUSALS, 1, "reason=\"%s\"", reason);
    add_count(session, fits ? key.text : THE_REST, json_object_get(entry, "refusals"), reason, 1);
}

/* One that is not known was allowed by the last daemon, just before it died. */
void traffic_note_report(struct session *session, const char *host, unsigned port,
                         const json_t *totals) {
    struct traffic *traffic = &session->network.traffic;
    struct destination_text key = destination_of(host, port);
    if (!traffic_is_allowed(traffic, host, port)) {
        if (traffic->allowed_count >= DESTINATIONS_MAX)
            return;
        traffic_note_allowed(traffic, host, port, NULL);
        audit_record(session_entry(session, "egress.allowed", ACTOR_GUEST,
                                   json_pack("{s:s, s:s}", "destination", key.text, "host", host)),
                     NULL, NULL);
    }
    json_t *entry = json_object_get(traffic->destinations, key.text);
    for (size_t i = 0; i < TRAFFIC_COUNTERS; i++) {
        int64_t total = MIN(MAX(json_get_integer(totals, traffic_counters[i]), 0), COUNT_MAX) +
                        json_get_integer(json_object_get(entry, "earlier"), traffic_counters[i]);
        add_count(session, key.text, entry, traffic_counters[i],
                  total - json_get_integer(entry, traffic_counters[i]));
    }
}

void traffic_note_call(struct session *session, const char *scope, unsigned calls, uint64_t sent,
                       uint64_t received) {
    AUTO_FREE char *key = format_string("broker:%s", scope);
    json_t *entry = traffic_entry(&session->network.traffic, key, NULL, 0);
    const uint64_t growths[] = {calls, sent, received};
    for (size_t i = 0; i < TRAFFIC_COUNTERS; i++)
        add_count(session, key, entry, traffic_counters[i],
                  (int64_t)MIN(growths[i], (uint64_t)1 << 40));
    if (session->network.gateway && session_is_live(session))
        channel_send(session->network.gateway,
                     json_pack("{s:s, s:o}", "op", "limit", "limits", gateway_limits(session)),
                     NULL);
}
