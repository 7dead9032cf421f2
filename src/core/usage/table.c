#include "core/usage/table.h"

#include "core/fleet/membership.h"
#include "core/image/own_images.h"
#include "core/image/volumes.h"
#include "core/session/records.h"
#include "lib/fleet/members.h"
#include "lib/fleet/settings.h"
#include "lib/text.h"

#define STORAGE_PERIOD MINUTE
/* A session that was metered this recently is not again for a question. */
#define FRESH_FOR SECOND
#define PRUNED_AT_ONCE 5000

static uint64_t bytes_stored_by(const struct tenant *tenant) {
    uint64_t bytes = tenant->stored_bytes + own_images_bytes(tenant);
    const char *name;
    json_t *volume;
    json_object_foreach (volumes_of(tenant), name, volume)
        bytes += json_get_integer(volume, "bytes");
    return bytes;
}

/* In a fleet, one host measures every tenant. Another may have an old size, and so measures only
 * those for which it has just saved something. */
static bool measures_all(void) {
    const struct member *member = fleet_is_on() ? member_in_charge("usage", NULL) : NULL;
    return !member || equal(member->name, membership_name());
}

static void measure_storage(const json_t *names) {
    uint64_t day = wall_now() / DAY;
    bool is_in_charge = measures_all();
    LIST_FOR_EACH (struct tenant, tenant, tenants_all(), link) {
        if ((names && !json_lists(names, tenant->name)) || !(is_in_charge || tenant->has_new_size))
            continue;
        uint64_t bytes = bytes_stored_by(tenant);
        tenant->has_new_size = false;
        if (bytes <= (tenant->metered_day == day ? tenant->metered_stored_bytes : 0))
            continue;
        tenant->metered_day = day;
        tenant->metered_stored_bytes = bytes;
        database_query("INSERT INTO usage (facet, day, tenant, tenant_number, value, stored_bytes)"
                       " VALUES ('stored', ?1, ?2, ?3, '', ?4) ON CONFLICT DO UPDATE"
                       " SET export = 0, stored_bytes = max(stored_bytes, ?4)",
                       json_pack("[I, s, I, I]", (json_int_t)day, tenant->name,
                                 (json_int_t)tenant->number, (json_int_t)bytes),
                       NULL, NULL);
    }
}

/* The oldest rows come first. */
static void prune(void) {
    database_query("DELETE FROM usage WHERE day < ?1 AND number IN"
                   " (SELECT number FROM usage ORDER BY number LIMIT ?2)",
                   json_pack("[I, i]", (json_int_t)(cautious_now() / DAY) - USAGE_RETENTION_DAYS,
                             PRUNED_AT_ONCE),
                   NULL, NULL);
}

WAITS static void keep_up(void *unused) {
    do {
        measure_storage(NULL);
        prune();
    } while (task_sleep(STORAGE_PERIOD, IGNORED) == 0);
}

void usage_table_start(void) {
    task_start(keep_up, NULL);
}

/* What is stored stays apart by day and tenant, since it is not summed over hosts. Unlike sum,
 * total cannot overflow. */
#define READ_SQL(table, condition)                                                                \
    "SELECT facet, CASE WHEN ?1 = 'tenant' THEN tenant"                                           \
    " WHEN ?1 = 'day' THEN date(day * 86400, 'unixepoch') WHEN facet = ?1 THEN value END AS key," \
    " iif(facet = 'stored', day, NULL) AS day,"                                                   \
    " iif(facet = 'stored', tenant_number, NULL) AS tenant_number,"                               \
    " max(stored_bytes) AS stored_bytes, sum(sessions) AS sessions,"                              \
    " CAST(total(vcpu_ms) AS INTEGER) AS vcpu_ms, CAST(total(mib_ms) AS INTEGER) AS mib_ms,"      \
    " CAST(total(cpu_ms) AS INTEGER) AS cpu_ms,"                                                  \
    " CAST(total(egress_bytes) AS INTEGER) AS egress_bytes,"                                      \
    " CAST(total(download_bytes) AS INTEGER) AS download_bytes FROM " table " AS own"             \
    " WHERE facet IN (?1, 'image', 'stored') AND own.day >= ?2 AND own.day < ?3"                  \
    " AND (?4 IS NULL OR EXISTS (SELECT 1 FROM json_each(?4) AS wanted"                           \
    "   WHERE wanted.value ->> 0 = tenant"                                                        \
    "   AND coalesce(wanted.value ->> 1 = own.tenant_number, true)))"                             \
    " AND " condition " GROUP BY 1, 2, 3, 4 LIMIT ?5"

WAITS static int read_rows(const char *sql, const json_t *question, json_t *spared,
                           json_t **ret_rows, struct failure *failure) {
    json_t *tenants = json_object_get(question, "tenants");
    AUTO_JSON json_t *rows = NULL;
    if (AWAIT(&rows, failure, database_search,
              json_string_value(json_array_get(json_array_get(tenants, 0), 0)), sql,
              json_pack("[s?, I, I, O?, i, O*]", json_get_string(question, "by"),
                        (json_int_t)json_get_integer(question, "from"),
                        (json_int_t)json_get_integer(question, "to"),
                        json_is_array(tenants) ? tenants : NULL, USAGE_ROWS_MAX + 1, spared)) < 0)
        return failure->error;
    if (json_array_size(rows) > USAGE_ROWS_MAX)
        return fail(failure, -E2BIG,
                    "the report would have more than %d rows; ask for fewer days or one tenant",
                    USAGE_ROWS_MAX);
    *ret_rows = json_incref(rows);
    return 0;
}

int usage_read(const json_t *question, json_t **ret_rows, struct failure *failure) {
    const json_t *tenants = json_object_get(question, "tenants");
    AUTO_JSON json_t *names = tenants ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(tenants); i++)
        json_array_append_new(
            names, json_string(json_string_value(json_array_get(json_array_get(tenants, i), 0))));
    records_meter(names, FRESH_FOR);
    measure_storage(names);
    return read_rows(READ_SQL("usage", "true"), question, NULL, ret_rows, failure);
}

int usage_read_copies(const json_t *question, json_t *spared, json_t **ret_rows,
                      struct failure *failure) {
    return read_rows(READ_SQL("usage_copies", "source NOT IN (SELECT value FROM json_each(?6))"),
                     question, spared, ret_rows, failure);
}
