#include "core/db/journal.h"

#include <ctype.h>
#include <string.h>
#include <systemd/sd-journal.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/workers.h"

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/workers.h"

#define FIELDS_MAX 64
#define BACKLOG_MAX 10000

struct delivery {
    struct job job;
    json_t *record;
};

static struct workers *sender;
static size_t backlog, dropped;

int journal_start(struct failure *failure) {
    int result = workers_start(1, &sender);
    return result < 0 ? fail_because(failure, result, "cannot start the journal's thread") : 0;
}

static char *field_of(const char *name, const json_t *value) {
    AUTO_FREE char *text = json_is_string(value) ? NULL : json_to_string(value);
    char *field = format_string("MAYFLY_%s=%s", name, text ?: json_string_value(value));
    for (char *letter = field; *letter != '='; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return field;
}

static void deliver(struct job *job) {
    json_t *record = CONTAINER_OF(job, struct delivery, job)->record, *value;
    char *fields[FIELDS_MAX] = {
        format_string("MESSAGE=audit %ld: %s by %s, on %s", json_get_integer(record, "number"),
                      json_get_string(record, "kind"), json_get_string(record, "actor"),
                      json_get_string(record, "session") ?: json_get_string(record, "tenant") ?: "the host"),
        format_string("PRIORITY=%d", LEVEL_INFO),
        copy_string("SYSLOG_IDENTIFIER=mayfly-audit"),
    };
    int count = 3;
    const char *name;
    json_object_foreach (record, name, value)
        if (!json_is_null(value) && count < FIELDS_MAX)
            fields[count++] = field_of(name, value);

    struct iovec parts[FIELDS_MAX];
    for (int i = 0; i < count; i++)
        parts[i] = (struct iovec){fields[i], strlen(fields[i])};
    sd_journal_sendv(parts, count);
    for (int i = 0; i < count; i++)
        free(fields[i]);
}

static void on_delivered(struct job *job) {
    AUTO_FREE struct delivery *delivery = CONTAINER_OF(job, struct delivery, job);
    json_decref(delivery->record);
    if (--backlog > 0 || dropped == 0)
        return;
    log_warning("journald fell behind, and lacks %zu audit records that the database has", dropped);
    dropped = 0;
}

void journal_send(json_t *record) {
    if (backlog >= BACKLOG_MAX) {
        dropped++;
        json_decref(record);
        return;
    }
    struct delivery *delivery = NEW(struct delivery);
    delivery->record = record;
    backlog++;
    workers_submit(sender, &delivery->job, deliver, on_delivered);
}

bool journal_is_idle(void) {
    return backlog == 0;
}
