#include "core/fleet/audit_export.h"

#include "core/db/audit.h"
#include "core/fleet/membership.h"
#include "core/storage/service.h"
#include "lib/fleet/settings.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/text.h"
#include "lib/wait.h"

#define PERIOD_MAX (10 * SECOND)
#define RECORDS_AT_ONCE 5000

static struct timer timer;
static uint64_t exported;
static bool is_busy, is_finishing, is_finished, has_failed;

/* Returns how many. If the mark is lost, the next object takes the place of this one. */
WAITS static int export_some(struct failure *failure) {
    AUTO_JSON json_t *rows = NULL;
    AUTO_BUFFER struct buffer lines = {0};
    struct future found = {0};
    audit_search(&(struct audit_filter){.after = exported, .limit = RECORDS_AT_ONCE},
                 future_set_json, &found);
    int result = future_await(&found, &rows, failure);
    size_t count = json_array_size(rows);
    if (count == 0)
        return result;
    for (size_t i = 0; i < count; i++) {
        AUTO_JSON json_t *record = audit_describe(json_array_get(rows, i));
        json_append(&lines, record);
        buffer_printf(&lines, "\n");
    }
    json_t *request = json_pack(
        "{s:s, s:o, s:s%}", "op", "export_audit", "name",
        json_sprintf("%s.%s/%016lu.jsonl", membership_name(), storage_user(), exported + 1),
        "lines", lines.data, lines.size);
    if (storage_call(NULL, request, NULL, NULL, failure) < 0)
        return failure->error;
    exported = json_get_integer(json_array_get(rows, count - 1), "number");
    database_query("INSERT OR REPLACE INTO fleet VALUES ('shipped', ?)",
                   json_pack("[I]", (json_int_t)exported), NULL, NULL);
    return (int)count;
}

static uint64_t period(void) {
    return MIN(fleet_settings()->lease_s * SECOND / 2, PERIOD_MAX);
}

static void begin(struct timer *unused);

WAITS static void run(void *unused) {
    struct failure failure;
    is_busy = true;
    timer_stop(&timer);
    int count = export_some(&failure);
    if (count < 0 && !has_failed)
        log_warning("cannot export the audit, and will go on trying: %s", failure.text);
    has_failed = count < 0;
    is_busy = false;
    is_finished = is_finishing && count <= 0;
    timer_start(&timer, count == RECORDS_AT_ONCE ? 0 : period(), begin);
}

static void begin(struct timer *unused) {
    task_start(run, NULL);
}

int audit_export_start(struct failure *failure) {
    AUTO_JSON json_t *rows =
        database_query_now("SELECT value FROM fleet WHERE key = 'shipped'", NULL, failure);
    parse_number(json_get_string(json_array_get(rows, 0), "value") ?: "0", 10, &exported);
    timer_start(&timer, period(), begin);
    return rows ? 0 : failure->error;
}

bool audit_export_finish(void) {
    is_finishing = true;
    if (!is_busy && !is_finished)
        begin(NULL);
    return is_finished;
}
