#include "core/session/start_queue.h"

#include "core/sandbox/launch.h"
#include "lib/wait.h"

struct entry {
    struct link link;
    struct tenant *tenant;
    struct future admitted;
};

static struct link waiting = LIST_INITIALIZER(waiting);
static unsigned under_way;

static struct entry *next_entry(void) {
    struct entry *best = NULL;
    LIST_FOR_EACH (struct entry, entry, &waiting, link)
        if (!best || entry->tenant->starts < best->tenant->starts)
            best = entry;
    return best && (best->tenant->starts == 0 || under_way < sandbox_starts_at_once()) ? best
                                                                                       : NULL;
}

static void admit_next(void) {
    for (struct entry *entry; (entry = next_entry());) {
        list_remove(&entry->link);
        under_way++;
        entry->tenant->starts++;
        future_set(&entry->admitted, NULL);
    }
}

void start_queue_enter(struct tenant *tenant) {
    struct entry entry = {.tenant = tenant};
    list_append(&waiting, &entry.link);
    admit_next();
    future_await(&entry.admitted, NULL, IGNORED);
}

void start_queue_leave(struct tenant *tenant) {
    under_way--;
    tenant->starts--;
    admit_next();
}
