#include "core/http/v1/metrics.h"

#include "core/db/switches.h"
#include "core/fleet/membership.h"
#include "core/image/replication.h"
#include "core/sandbox/lifecycle.h"
#include "core/session/abuse.h"
#include "core/session/admission.h"
#include "core/session/pool.h"
#include "core/storage/service.h"
#include "lib/fleet/members.h"
#include "lib/fleet/settings.h"
#include "lib/metrics.h"

/* An alert on a counter's rise needs to have seen it at zero. */
static void show_rare_counters(void) {
    metric_add(METRIC_START_FAILURES, 0, NO_LABELS);
    metric_add(METRIC_DATABASE_FAILURES, 0, NO_LABELS);
    for (const char *const *step = (const char *const[]){"held", "stored", "ended", NULL}; *step;
         step++)
        metric_add(METRIC_PRESSURE_STEPS, 0, "step=\"%s\"", *step);
    static const char *const peers[] = {"provider", "vault", "webhook", "collector"};
    for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
        metric_add(METRIC_OUTBOUND_FAILURES, 0, "peer=\"%s\"", peers[i]);
    for (size_t i = 0; i < END_REASON_COUNT; i++)
        metric_add(METRIC_SESSIONS_ENDED, 0, "reason=\"%s\"", end_reason_names[i]);
    for (size_t i = 0; i < DETECTOR_COUNT; i++) {
        metric_add(METRIC_ABUSE_KILLS, 0, "detector=\"%s\"", detector_names[i]);
        metric_add(METRIC_ABUSE_REPORTS, 0, "detector=\"%s\"", detector_names[i]);
    }
}

static void gauge_host(void) {
    struct resources capacity = admission_capacity();
    for (size_t i = 0; i < RESOURCE_COUNT; i++) {
        metric_add(METRIC_CAPACITY, (double)capacity.of[i], "resource=\"%s\"", resource_names[i]);
        metric_add(METRIC_COMMITTED, (double)admission_committed()->of[i], "resource=\"%s\"",
                   resource_names[i]);
    }
    metric_add(METRIC_INFO, 1, "version=\"%s\",isolation=\"%s\"", MAYFLY_VERSION, isolation->name);
    metric_add(METRIC_DRAINING, switch_is_on(SWITCH_DRAIN), NO_LABELS);
    metric_add(METRIC_EGRESS_CUT, switch_is_on(SWITCH_EGRESS_CUT), NO_LABELS);
    metric_add(METRIC_MEMORY_SPARE,
               (double)headroom_measure(session_settings()->reserved_memory_bytes).spare,
               NO_LABELS);
    metric_add(METRIC_DISK_SPARE, (double)admission_spare_disk(), NO_LABELS);
    metric_add(METRIC_CLEANUP_LAG, (double)sandboxes_cleanup_lag() / SECOND, NO_LABELS);
}

static void gauge_sessions(void) {
    uint64_t memory = 0, flagged = 0, paused = 0, stored = 0;
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        memory += session->sandbox ? session->usage.memory_bytes : 0;
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link) {
        flagged += tenant->flag != NULL;
        paused += tenant->paused;
        stored += tenant->stored_bytes;
        if (tenant_sessions(tenant) > 0)
            metric_add(METRIC_TENANT_SESSIONS, (double)tenant_sessions(tenant), "tenant=\"%s\"",
                       tenant->name);
    }
    metric_add(METRIC_SESSIONS, (double)sessions_live_count(), NO_LABELS);
    metric_add(METRIC_PAUSED_SESSIONS, (double)paused, NO_LABELS);
    metric_add(METRIC_STORED_BYTES, (double)stored, NO_LABELS);
    metric_add(METRIC_STORE_BYTES, (double)storage_counters()->bytes_read, "direction=\"%s\"",
               "read");
    metric_add(METRIC_STORE_BYTES, (double)storage_counters()->bytes_written, "direction=\"%s\"",
               "written");
    metric_add(METRIC_SESSION_MEMORY, (double)memory, NO_LABELS);
    metric_add(METRIC_TENANTS_FLAGGED, (double)flagged, NO_LABELS);
}

static void gauge_pools(void) {
    AUTO_JSON json_t *pools = pools_describe();
    for (size_t i = 0; i < json_array_size(pools); i++) {
        const json_t *pool = json_array_get(pools, i);
        const char *image = json_get_string(pool, "image"), *size = json_get_string(pool, "size");
        metric_add(METRIC_POOL_READY, json_get_number(pool, "ready", 0), "image=\"%s\",size=\"%s\"",
                   image, size);
        metric_add(METRIC_POOL_TARGET, json_get_number(pool, "target", 0),
                   "image=\"%s\",size=\"%s\"", image, size);
    }
}

static void gauge_fleet(void) {
    struct failure unused;
    metric_add(METRIC_FLEET_IN_TOUCH, membership_check(&unused) == 0, NO_LABELS);
    metric_add(METRIC_FLEET_STAGING, (double)replication_count(), NO_LABELS);
    for (enum member_state state = 0; state < MEMBER_STATE_COUNT; state++) {
        unsigned count = 0;
        LIST_FOR_EACH (struct member, member, members_all(), link)
            count += member->state == state;
        metric_add(METRIC_FLEET_HOSTS, count, "state=\"%s\"", member_state_names[state]);
    }
}

void get_metrics(struct request *request) {
    show_rare_counters();
    gauge_host();
    gauge_sessions();
    gauge_pools();
    if (fleet_is_on())
        gauge_fleet();
    struct buffer text = {0};
    metrics_print(&text);
    reply_buffer(request, 200, "text/plain; version=0.0.4; charset=utf-8", &text);
}
