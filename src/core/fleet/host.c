#include "core/fleet/host.h"

#include "core/db/sealing.h"
#include "core/db/switches.h"
#include "core/fleet/audit_export.h"
#include "core/fleet/catalog.h"
#include "core/fleet/departure.h"
#include "core/fleet/idempotency.h"
#include "core/fleet/membership.h"
#include "core/fleet/ownership.h"
#include "core/fleet/parking.h"
#include "core/fleet/quota_leases.h"
#include "core/fleet/review.h"
#include "core/image/image_import.h"
#include "core/image/image_removal.h"
#include "core/image/images.h"
#include "core/image/replication.h"
#include "core/image/volumes.h"
#include "core/sandbox/host_class.h"
#include "core/session/admission.h"
#include "core/session/fleet_interface.h"
#include "core/session/network/network.h"
#include "core/session/pool.h"
#include "core/session/previews.h"
#include "core/storage/service.h"
#include "lib/fleet/members.h"
#include "lib/fleet/settings.h"

#define REVIEW_PERIOD SECOND

json_t *host_record(void) {
    const struct fleet_settings *settings = fleet_settings();
    json_t *record =
        json_pack("{s:s, s:s, s:s, s:s, s:s}", "id", storage_user(), "url", settings->url, "zone",
                  settings->zone, "tier", settings->tier, "version", MAYFLY_VERSION);
    json_object_set_new(record, "previews_url", previews_url_in_fleet(settings->url));
    json_object_update_new(record, host_class_offered());
    return record;
}

json_t *host_report(void) {
    const struct size *size = size_find(session_settings(), session_settings()->default_size);
    const struct resources each = resources_of(size->vcpus, size->memory_bytes, size->disk_bytes);
    AUTO_JSON json_t *pools = pools_describe();
    json_int_t ready = 0;
    for (size_t i = 0; i < json_array_size(pools); i++)
        ready += json_get_integer(json_array_get(pools, i), "ready");
    bool is_open =
        admission_is_open() && !database_is_failing() && (!fleet_is_on() || catalog_is_followed());
    return json_pack("{s:b, s:b, s:I, s:I, s:I, s:I}", "open", is_open, "draining",
                     switch_is_on(SWITCH_DRAIN), "room", (json_int_t)admission_room(&each),
                     "sessions", (json_int_t)sessions_live_count(), "pool", ready, "staging",
                     (json_int_t)replication_count());
}

/* Callers have been told that these are lost. Who has the parked ones, their ownerships will say.
 */
static bool give_up(void) {
    if (!ownerships_are_known())
        return false;
    quota_leases_give_up();
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (session->sandbox || !(json_get_bool(ownership_of(session->id), "parked") ||
                                  ownership_is_elsewhere(session->id)))
            session_end(session, END_HOST_LOST,
                        json_pack("{s:s}", "cause", "the fleet has found this host lost"));
    idempotency_forget_all();
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link)
        if (tenant_sessions(tenant) > 0)
            return false;
    return true;
}

static void on_catalog_changed(void) {
    LIST_FOR_EACH (struct session, session, sessions_live(), link)
        if (session->tenant->is_leaving)
            session_end(session, END_DELETED,
                        json_pack("{s:s}", "cause", "its tenant was deleted"));
    networks_review(NULL);
    images_record_interrupted();
    images_collect();
    volumes_collect();
    membership_report();
}

static void review(struct timer *timer) {
    timer_start(timer, REVIEW_PERIOD, review);
    ownerships_review();
    departures_review();
}

static int check(struct failure *failure) {
    if (membership_is_in_grace() && catalog_is_followed())
        return 0;
    return membership_check(failure) < 0
               ? failure->error = -EBUSY
               : fail(failure, -EBUSY, "this host has not yet read the fleet's catalog");
}

int host_load_fleet(struct failure *failure) {
    static const struct fleet_interface interface = {
        check,          quota_lease_obtain, quota_lease_note_release, session_publish,
        session_unpark, ownership_end,      session_lives_anywhere};
    fleet = &interface;
    return catalog_load(failure);
}

int host_join_fleet(struct failure *failure) {
    static struct timer timer;
    sealing_sign_with(fleet_secret("signing"));
    membership_start(
        &(struct membership){isolation_settings()->host, host_record(), host_report, give_up});
    members_start(NULL);
    ownerships_start();
    keys_start();
    quota_leases_start();
    replication_start(image_note_staged);
    catalog_start(on_catalog_changed);
    review(&timer);
    return audit_export_start(failure);
}
