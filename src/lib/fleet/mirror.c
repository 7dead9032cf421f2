#include "lib/fleet/mirror.h"

#include <string.h>
#include <sys/param.h>

#include "lib/cleanup.h"
#include "lib/clock.h"

#define REVIEW_PERIOD (SECOND / 2)
#define PAGE_KEYS 500
#define STREAM_BYTES_MAX (64 * MIB)

static struct link all = LIST_INITIALIZER(all);

const json_t *mirror_entry(const struct mirror *mirror, const char *key) {
    return json_object_get(mirror->entries, key);
}

static void tell(const struct mirror *mirror, const char *key) {
    if (mirror->changed)
        mirror->changed(key);
}

static void settle(const struct mirror *mirror) {
    if (mirror->settled)
        mirror->settled();
}

static bool is_newer(const json_t *entry, const json_t *entries) {
    const json_t *known = json_object_get(entries, json_get_string(entry, "key"));
    return json_get_integer(entry, "modified") > json_get_integer(known, "modified");
}

static void take(struct mirror *mirror, json_t *entry, bool is_deleted) {
    const char *key = json_get_string(entry, "key");
    if (!is_newer(entry, mirror->entries))
        return;
    if (is_deleted)
        json_object_del(mirror->entries, key);
    else
        json_object_set(mirror->entries, key, entry);
    tell(mirror, key);
}

void mirror_note(struct mirror *mirror, const char *key, const char *value, int64_t revision) {
    AUTO_JSON json_t *entry =
        json_pack("{s:s, s:s, s:I}", "key", key, "value", value, "modified", (json_int_t)revision);
    if (mirror->is_loading && is_newer(entry, mirror->noted))
        json_object_set(mirror->noted, key, entry);
    if (mirror->entries && revision > mirror->revision)
        take(mirror, entry, false);
}

/* Returns false if the watch is over. */
static bool take_message(struct mirror *mirror, const json_t *message) {
    const json_t *result = json_object_get(message, "result");
    const json_t *events = json_object_get(result, "events");
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        AUTO_JSON json_t *entry = etcd_entry(json_object_get(event, "kv"), mirror->folder);
        if (!entry)
            continue;
        take(mirror, entry, json_object_get(event, "type") != NULL); /* a put has none */
        mirror->revision = MAX(mirror->revision, json_get_integer(entry, "modified"));
    }
    if (json_array_size(events) > 0)
        settle(mirror);
    return result && !json_get_bool(result, "canceled") &&
           etcd_number(result, "compact_revision") == 0;
}

static void stop_watching(struct mirror *mirror) {
    http_end(&mirror->watch);
    buffer_free(&mirror->stream);
    mirror->must_load = true;
}

/* Apart from libcurl's callback, from within which no other call may start. */
static void read_stream(struct timer *timer) {
    struct mirror *mirror = CONTAINER_OF(timer, struct mirror, reading_timer);
    struct buffer *stream = &mirror->stream;
    for (const char *end; stream->size > 0 && (end = memchr(stream->data, '\n', stream->size));) {
        AUTO_JSON json_t *message = json_loadb(stream->data, end - stream->data, 0, NULL);
        buffer_consume(stream, end + 1 - stream->data);
        if (!take_message(mirror, message))
            stop_watching(mirror);
    }
}

static size_t on_data(char *data, size_t one, size_t size, void *userdata) {
    struct mirror *mirror = userdata;
    buffer_append(&mirror->stream, data, size);
    if (memchr(data, '\n', size))
        timer_start(&mirror->reading_timer, 0, read_stream);
    mirror->must_load |= mirror->stream.size > STREAM_BYTES_MAX;
    return mirror->must_load ? 0 : size;
}

static void on_watch_end(struct http *http, const struct failure *failure) {
    struct mirror *mirror = CONTAINER_OF(http, struct mirror, watch);
    read_stream(&mirror->reading_timer);
    stop_watching(mirror);
}

static void watch(struct mirror *mirror) {
    json_t *range = etcd_range(mirror->folder);
    json_object_set_new(range, "start_revision", json_sprintf("%ld", mirror->revision + 1));
    AUTO_JSON json_t *request = json_pack("{s:o}", "create_request", range);
    mirror->turn = etcd_turn();
    etcd_prepare(&mirror->watch, "watch", request, 0);
    curl_easy_setopt(mirror->watch.easy, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(mirror->watch.easy, CURLOPT_WRITEDATA, mirror);
    http_start(&mirror->watch, on_watch_end);
}

/* What was noted while the pages were read may be newer than they are. */
static void keep_noted(struct mirror *mirror) {
    const char *key;
    json_t *entry;
    json_object_foreach (mirror->noted, key, entry)
        if (json_get_integer(entry, "modified") > mirror->loaded_revision)
            json_object_set(mirror->loaded, key, entry);
}

static void adopt_loaded(struct mirror *mirror) {
    AUTO_JSON json_t *before = mirror->entries, *changes = json_object();
    keep_noted(mirror);
    mirror->entries = json_incref(mirror->loaded);
    mirror->revision = mirror->loaded_revision;
    json_object_update(changes, before);
    json_object_update(changes, mirror->entries);
    const char *key;
    json_t *entry;
    json_object_foreach (changes, key, entry)
        if (!json_equal(json_object_get(before, key), mirror_entry(mirror, key)))
            tell(mirror, key);
    settle(mirror);
    watch(mirror);
}

static void load_page(struct mirror *mirror, const json_t *last);

static void on_page(void *userdata, json_t *reply, const struct failure *failure) {
    struct mirror *mirror = userdata;
    const json_t *kvs = json_object_get(reply, "kvs");
    for (size_t i = 0; i < json_array_size(kvs); i++) {
        json_t *entry = etcd_entry(json_array_get(kvs, i), mirror->folder);
        json_object_set_new(mirror->loaded, json_get_string(entry, "key"), entry);
    }
    mirror->loaded_revision = mirror->loaded_revision ?: etcd_revision(reply);
    mirror->must_load |= failure != NULL;
    if (!mirror->must_load && json_get_bool(reply, "more")) {
        load_page(mirror, json_array_get(kvs, json_array_size(kvs) - 1));
        return;
    }
    mirror->is_loading = false;
    mirror->loaded_at = monotonic_now();
    if (!mirror->must_load)
        adopt_loaded(mirror);
    json_decref(mirror->loaded);
    json_decref(mirror->noted);
}

/* A page begins with the last key of the one before. All are of one revision. */
static void load_page(struct mirror *mirror, const json_t *last) {
    json_t *range = etcd_range(mirror->folder);
    json_object_set(range, "key", json_object_get(last ?: range, "key"));
    json_object_set_new(range, "limit", json_integer(PAGE_KEYS));
    json_object_set_new(range, "revision", json_sprintf("%ld", mirror->loaded_revision));
    etcd_call("kv/range", range, on_page, mirror);
}

static void review(struct timer *timer) {
    struct mirror *mirror = CONTAINER_OF(timer, struct mirror, timer);
    timer_start(timer, REVIEW_PERIOD, review);
    if (mirror->is_loading || (!mirror->must_load && mirror->turn == etcd_turn()))
        return;
    stop_watching(mirror);
    mirror->must_load = false;
    mirror->is_loading = true;
    mirror->loaded = json_object();
    mirror->noted = json_object();
    mirror->loaded_revision = 0;
    load_page(mirror, NULL);
}

void mirror_start(struct mirror *mirror) {
    list_append(&all, &mirror->link);
    mirror->must_load = true;
    timer_start(&mirror->timer, 0, review);
}

void mirrors_reload(void) {
    LIST_FOR_EACH (struct mirror, mirror, &all, link) {
        mirror->must_load = true;
        timer_start(&mirror->timer, 0, review);
    }
}

bool mirrors_are_loaded(void) {
    LIST_FOR_EACH (struct mirror, mirror, &all, link)
        if (mirror->must_load || mirror->is_loading)
            return false;
    return true;
}
