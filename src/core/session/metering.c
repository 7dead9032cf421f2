#include "core/session/metering.h"

/* A gateway counts the traffic, and one that lies must not make a sum overflow. */
#define TRAFFIC_MAX ((uint64_t)1 << 44)

struct metered_totals metering_totals(const struct session *session) {
    const struct traffic *traffic = &session->network.traffic;
    return (struct metered_totals){
        MAX((int64_t)(session->usage.cpu_time - session->cpu_before), 0) / (int64_t)MILLISECOND,
        (json_int_t)MIN(traffic->egress_bytes, TRAFFIC_MAX),
        (json_int_t)MIN(traffic->download_bytes, TRAFFIC_MAX)};
}

static void add_until(const struct session *session, uint64_t until, uint64_t day,
                      struct metered_totals totals, struct transaction *transaction) {
    json_t *marks = json_pack("[s, I, I, I, I]", session->id, (json_int_t)(until / MILLISECOND),
                              totals.cpu_ms, totals.egress_bytes, totals.download_bytes);
    json_t *parameters =
        json_pack("[I, I, I, s, O?]", (json_int_t)day,
                  (json_int_t)json_get_integer(session->settings, "vcpus"),
                  (json_int_t)(json_get_integer(session->settings, "memory_bytes") / MIB),
                  json_get_string(session->settings, "image") ?: "",
                  json_object_get(session->settings, "labels"));
    json_array_extend(parameters, marks);
    json_array_append_new(parameters, json_integer(METERED_LABEL_MAX));
    json_array_append_new(parameters, json_integer(METERED_LABELS_MAX));
    transaction_add(
        transaction,
        "INSERT INTO usage (facet, day, tenant, tenant_number, value, sessions, vcpu_ms, mib_ms,"
        " cpu_ms, egress_bytes, download_bytes)"
        " SELECT facet, ?1, name, number, value, is_new, ?2 * ms, ?3 * ms, cpu, egress, download"
        " FROM (SELECT name, tenants.number, metered_cpu_ms IS NULL AS is_new,"
        "   iif(state = 'paused', 0, max(?7 - coalesce(metered_ms, ?7), 0)) AS ms,"
        "   max(?8 - coalesce(metered_cpu_ms, 0), 0) AS cpu,"
        "   max(?9 - metered_egress, 0) AS egress, max(?10 - metered_download, 0) AS download"
        "   FROM sessions JOIN tenants ON name = tenant WHERE id = ?6 AND ended IS NULL)"
        " CROSS JOIN (SELECT 'image' AS facet, ?4 AS value UNION ALL"
        "   SELECT * FROM (SELECT 'label:' || key, substr(value, 1, ?11) FROM json_each(?5)"
        "     WHERE length(key) <= ?11 LIMIT ?12))"
        " WHERE is_new OR ms OR cpu OR egress OR download"
        " ON CONFLICT DO UPDATE SET export = 0, sessions = sessions + excluded.sessions,"
        " vcpu_ms = vcpu_ms + excluded.vcpu_ms, mib_ms = mib_ms + excluded.mib_ms,"
        " cpu_ms = cpu_ms + excluded.cpu_ms, egress_bytes = egress_bytes + excluded.egress_bytes,"
        " download_bytes = download_bytes + excluded.download_bytes",
        parameters);
    /* A paused session's mark may be of another boot, or of another host. */
    transaction_add(transaction,
                    "UPDATE sessions SET metered_ms = iif(state = 'paused', ?2,"
                    " max(coalesce(metered_ms, 0), ?2)),"
                    " metered_cpu_ms = max(coalesce(metered_cpu_ms, 0), ?3),"
                    " metered_egress = max(metered_egress, ?4),"
                    " metered_download = max(metered_download, ?5) WHERE id = ?1",
                    marks);
}

/* Lengths come from the monotonic clock, so the wall clock decides only which day has them. */
void metering_add(struct session *session, struct transaction *transaction) {
    uint64_t present = monotonic_now(), now = session->metered_until ?: present,
             wall = wall_now() - (present - now), since_midnight = wall % DAY;
    bool runs = !session->has_died_unseen && session->state != SESSION_PAUSED &&
                session->state != SESSION_RESUMING;
    uint64_t elapsed = runs && session->metered_at ? now - MIN(session->metered_at, now) : 0;
    for (uint64_t back = elapsed > since_midnight ? DIVIDE_UP(elapsed - since_midnight, DAY) : 0;
         back > 0; back--)
        add_until(session, now - since_midnight - (back - 1) * DAY, wall / DAY - back,
                  (struct metered_totals){0}, transaction);
    add_until(session, session->has_died_unseen ? 0 : now, wall / DAY, metering_totals(session),
              transaction);
    session->metered_at = now;
    session->was_metered = true;
}
