#include "core/sandbox/kvm/working_sets.h"

#include <sys/sysinfo.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/list.h"
#include "lib/text.h"

/* They cannot be paged out. No more is learned while they have this part of the host's memory. */
#define HOST_MEMORY_PART 32
/* A base is in steady use if it is restored twice in this time. */
#define IDLE_TIME (10 * MINUTE)

struct entry {
    struct link link;
    struct digest_text base_id;
    uint64_t last_used, last_tried, bytes;
    int fd;
};

static struct link entries = LIST_INITIALIZER(entries);
static bool is_learning;

static struct entry *find(const char *base_id) {
    LIST_FOR_EACH (struct entry, entry, &entries, link)
        if (equal(entry->base_id.text, base_id))
            return entry;
    return NULL;
}

static void drop(struct entry *entry) {
    list_remove(&entry->link);
    close_fd(&entry->fd);
    free(entry);
}

static bool is_recent(uint64_t time) {
    return time && monotonic_now() - time < IDLE_TIME;
}

/* Sandboxes keep the one that they map, so an idle one goes only when its room is wanted. */
static bool make_room(void) {
    struct sysinfo system = {0};
    sysinfo(&system);
    int64_t room = (int64_t)(system.totalram * system.mem_unit / HOST_MEMORY_PART);
    LIST_FOR_EACH (struct entry, entry, &entries, link)
        room -= (int64_t)entry->bytes;
    LIST_FOR_EACH (struct entry, entry, &entries, link) {
        if (room <= 0 && !is_recent(entry->last_used)) {
            room += (int64_t)entry->bytes;
            drop(entry);
        }
    }
    return room > 0;
}

bool working_sets_note_use(const struct digest_text *base_id) {
    struct entry *entry = find(base_id->text);
    if (!entry) {
        entry = NEW(struct entry);
        *entry = (struct entry){.base_id = *base_id, .fd = -1};
        list_append(&entries, &entry->link);
    }
    bool is_due = entry->fd < 0 && is_recent(entry->last_used) && !is_recent(entry->last_tried);
    entry->last_used = monotonic_now();
    if (!is_due || is_learning || !make_room())
        return false;
    entry->last_tried = monotonic_now();
    return is_learning = true;
}

void working_sets_add(const char *base_id, int fd) {
    AUTO_CLOSE int file = fd;
    struct entry *entry = find(base_id);
    is_learning = false;
    if (entry && file >= 0) {
        entry->bytes = lseek(file, 0, SEEK_END);
        entry->fd = take_fd(&file);
    }
}

int working_sets_find(const char *base_id) {
    const struct entry *entry = find(base_id);
    return entry ? entry->fd : -1;
}

void working_sets_forget(const char *base_id) {
    struct entry *entry = find(base_id);
    if (entry)
        drop(entry);
}
