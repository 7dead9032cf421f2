/* Watching a folder. Each change is a DATA frame of JSON. The process ends with its connection, and
 * frees nothing. A watcher instead outlives that, and keeps the changes until it is asked. */
#include <poll.h>
#include <sys/inotify.h>

#include "guest-agent/files/channel.h"
#include "guest-agent/files/entry.h"
#include "guest-agent/files/names.h"
#include "guest-agent/files/transfers.h"
#include "guest-agent/files/watcher.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/io.h"
#include "lib/text.h"

#define CHANGES \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_ONLYDIR)

#define KEPT_BYTES_MAX (16 * MIB)

static int notifier;
static bool is_recursive;
static const char *described_from; /* the top folder, if each change is to have its entry */
static uint32_t draft_cookie;      /* of the last move of an upload into its place */
/* By the number of each watch: its folder's path within the top one, with a final slash. */
static json_t *folders;
static bool is_watcher;
static struct buffer kept; /* one change on each line */

struct key {
    char text[16];
};

static struct key key_of(int watch) {
    struct key key;
    snprintf(key.text, sizeof key.text, "%d", watch);
    return key;
}

/* `mask` is inotify's. */
static void tell(const char *type, const char *path, uint32_t mask) {
    AUTO_FREE char *place = format_string("%s/%s", described_from ?: "", path);
    AUTO_JSON json_t *change = json_pack(
        "{s:s, s:o, s:b, s:b, s:b, s:o*}", "type", type, "path", name_to_text(path), "is_folder",
        mask & IN_ISDIR, "is_move", mask & IN_MOVED_FROM, "is_of_attributes", mask & IN_ATTRIB,
        "entry", described_from && !equal(type, "deleted") ? entry_describe(place) : NULL);
    AUTO_FREE char *text = json_to_string(change);
    if (is_watcher && kept.size < KEPT_BYTES_MAX)
        buffer_printf(&kept, "%s\n", text);
    if (!is_watcher && channel_send(text, strlen(text)) < 0)
        _exit(EXIT_SUCCESS);
}

/* A new folder may have been filled before its watch began, so then its entries are told of. A
 * path's length bounds the depth. */
// NOLINTNEXTLINE(misc-no-recursion)
static int add_folder(const char *prefix, bool is_new) {
    AUTO_FREE char *place = format_string("./%s", prefix);
    int watch = inotify_add_watch(notifier, place, CHANGES);
    if (watch < 0)
        return errno == ENOSPC ? -ENOSPC : 0;
    json_object_set_new(folders, key_of(watch).text, json_string_nocheck(prefix));

    int result = 0;
    AUTO_CLOSEDIR DIR *folder = is_recursive ? opendir(place) : NULL;
    for (const struct dirent *entry; folder && result == 0 && (entry = readdir(folder));) {
        if (equal(entry->d_name, ".") || equal(entry->d_name, ".."))
            continue;
        AUTO_FREE char *path = format_string("%s%s", prefix, entry->d_name),
                       *inner = format_string("%s/", path);
        if (is_new)
            tell("created", path, entry->d_type == DT_DIR ? IN_ISDIR : 0);
        result = entry->d_type == DT_DIR ? add_folder(inner, is_new) : 0;
    }
    return result;
}

static void forget_folder(const char *prefix) {
    const char *key;
    json_t *path;
    void *next;
    json_object_foreach_safe (folders, next, key, path) {
        if (!after_prefix(json_string_value(path), prefix))
            continue;
        inotify_rm_watch(notifier, (int)strtol(key, NULL, 10));
        json_object_del(folders, key);
    }
}

static void take(const struct inotify_event *event) {
    const char *prefix = json_get_string(folders, key_of(event->wd).text);
    if (event->mask & IN_Q_OVERFLOW)
        tell("overflow", "", 0);
    if (!prefix || event->len == 0)
        return;
    if (after_prefix(event->name, DRAFT_PREFIX)) {
        draft_cookie = event->cookie ?: draft_cookie;
        return;
    }
    AUTO_FREE char *path = format_string("%s%s", prefix, event->name),
                   *inner = format_string("%s/", path);
    bool is_folder = event->mask & IN_ISDIR, has_come = event->mask & (IN_CREATE | IN_MOVED_TO),
         has_gone = event->mask & (IN_DELETE | IN_MOVED_FROM);
    tell(has_come ? "created" : has_gone ? "deleted" : "modified", path, event->mask);
    if (event->cookie && event->cookie == draft_cookie && !is_folder)
        tell("modified", path, 0);
    if (is_folder && has_gone)
        forget_folder(inner);
    if (is_folder && has_come && is_recursive && add_folder(inner, true) < 0)
        tell("overflow", "", 0);
}

static void take_all(void) {
    _Alignas(struct inotify_event) char events[16 * KIB];
    for (ssize_t size; (size = read(notifier, events, sizeof events)) > 0;) {
        for (const struct inotify_event *event = (void *)events;
             (const char *)event < events + size; event = (const void *)(event->name + event->len))
            take(event);
    }
}

/* Whoever asks gets all that has happened before. */
static int serve_as_watcher(int listener) {
    channel_leave();
    for (bool stops = false; !stops;) {
        struct pollfd waits[] = {{listener, POLLIN}, {notifier, POLLIN}};
        poll(waits, ARRAY_SIZE(waits), -1);
        take_all();
        AUTO_CLOSE int asker = waits[0].revents ? watcher_accept(listener, &stops) : -1;
        if (asker >= 0 && write_all(asker, kept.data, kept.size) == 0)
            buffer_free(&kept);
    }
    return 0;
}

int transfer_changes(const char *path, const json_t *request, struct failure *failure) {
    folders = json_object();
    is_recursive = json_get_bool(request, "recursive");
    described_from = json_get_bool(request, "describes") ? path : NULL;
    notifier = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (notifier < 0 || chdir(path) < 0 || access(".", R_OK) < 0)
        return fail_errno(failure, "cannot watch %s", path);
    if (add_folder("", false) < 0)
        return fail(failure, -EFBIG, "%.400s has more folders than can be watched", path);
    is_watcher = json_get_string(request, "watcher") != NULL;
    int listener = is_watcher ? watcher_listen(json_get_string(request, "watcher")) : 0;
    if (listener < 0)
        return fail_errno(failure, "cannot make a watcher");
    if (channel_reply(json_object()) < 0)
        return -EPIPE;
    if (is_watcher)
        return serve_as_watcher(listener);
    while (channel_await(notifier))
        take_all();
    return -EPIPE;
}
