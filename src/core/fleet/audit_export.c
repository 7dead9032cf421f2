#include "core/fleet/audit_export.h"

#include "core/db/audit.h"
#include "core/fleet/membership.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/settings.h"
#include "lib/log.h"
#include "lib/loop.h"
#include "lib/text.h"
#include "lib/workers.h"
#include "services/storage/objects.h"
#include <sys/param.h>

#define FOLDER "audit/1/"
#define PERIOD_MAX (10 * SECOND)
#define RECORDS_AT_ONCE 5000

static struct timer timer;
static uint64_t exported;
static bool is_busy, is_finishing, is_finished, has_failed;

static struct {
    struct job job;
    char *name;
    struct buffer lines;
    uint64_t last;
    size_t count;
    struct failure failure;
} load;

static void begin(struct timer *unused);

static void rest(const struct failure *failure, size_t count) {
    if (failure && !has_failed)
        log_warning("cannot ship the audit, and will go on trying: %s", failure->text);
    has_failed = failure != NULL;
    is_busy = false;
    is_finished = is_finishing && (failure || count == 0);
    uint64_t period = MIN(fleet_settings()->lease_s * SECOND / 2, PERIOD_MAX);
    timer_start(&timer, !failure && count == RECORDS_AT_ONCE ? 0 : period, begin);
}

static void put(struct job *job) {
    load.failure.error = objects()->put(load.name, &load.lines, PUT_REPLACE, &load.failure);
}

/* If the mark is lost, the next object takes the place of this one. */
static void on_put(struct job *job) {
    free(load.name);
    buffer_free(&load.lines);
    if (!load.failure.error) {
        exported = load.last;
        database_query("INSERT OR REPLACE INTO fleet VALUES ('shipped', ?)",
                       json_pack("[I]", (json_int_t)exported), NULL, NULL);
    }
    rest(load.failure.error ? &load.failure : NULL, load.count);
}

static void on_found(void *unused, json_t *rows, const struct failure *failure) {
    load.count = json_array_size(rows);
    if (load.count == 0) {
        rest(failure, 0);
        return;
    }
    for (size_t i = 0; i < load.count; i++) {
        AUTO_JSON json_t *record = audit_describe(json_array_get(rows, i));
        json_append(&load.lines, record);
        buffer_printf(&load.lines, "\n");
        load.last = json_get_integer(record, "number");
    }
    load.name =
        format_string(FOLDER "%s.%s/%016lu.jsonl", membership_name(), objects_user(), exported + 1);
    submit_lone_job(&load.job, put, on_put);
}

static void begin(struct timer *unused) {
    is_busy = true;
    timer_stop(&timer);
    audit_search(&(struct audit_filter){.after = exported, .limit = RECORDS_AT_ONCE}, on_found,
                 NULL);
}

int audit_export_start(struct failure *failure) {
    AUTO_JSON json_t *rows =
        database_query_now("SELECT value FROM fleet WHERE key = 'shipped'", NULL, failure);
    parse_number(json_get_string(json_array_get(rows, 0), "value") ?: "0", 10, &exported);
    rest(NULL, 0);
    return rows ? 0 : failure->error;
}

bool audit_export_finish(void) {
    is_finishing = true;
    if (!is_busy && !is_finished)
        begin(NULL);
    return is_finished;
}
