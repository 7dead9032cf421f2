#include "services/storage/chunk_store.h"

#include <pthread.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/json.h"
#include "lib/random.h"
#include "lib/text.h"
#include "services/storage/keys.h"
#include "services/storage/objects.h"

#define DOOMED_BYTES_MAX (256 * MIB)

static struct storage_counters own_counters;
struct storage_counters *store_counters = &own_counters;

static pthread_once_t run_is_named = PTHREAD_ONCE_INIT;
static char run[9];

static void name_run(void) {
    random_id(run, sizeof run);
}

/* TIME.USER.RUN.NUMBER */
struct object_name mark_new(void) {
    static atomic_ulong made;
    struct object_name name;
    pthread_once(&run_is_named, name_run);
    snprintf(name.text, sizeof name.text, "%lu.%s.%s.%lu", wall_now() / SECOND, objects_user(), run,
             ++made);
    return name;
}

bool mark_is_alive(const char *name) {
    AUTO_FREE char *copy = copy_string(name);
    char *rest = copy;
    uint64_t made;
    pthread_once(&run_is_named, name_run);
    return parse_number(strsep(&rest, "."), 10, &made) &&
           made + MARK_LIFETIME / SECOND > wall_now() / SECOND &&
           (!equal(strsep(&rest, "."), objects_user()) || equal(strsep(&rest, "."), run));
}

struct object_name chunk_store_path(const struct chunk_store *chunk_store, const char *folder,
                                    const char *name) {
    struct object_name whole;
    snprintf(whole.text, sizeof whole.text, "tenants/%s/%s/%.20s%s%.120s", chunk_store->owner,
             chunk_store->key.id, folder, name ? "/" : "", name ?: "");
    return whole;
}

static int by_bytes(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct digest));
}

void chunk_set_sort(struct buffer *set) {
    struct digest *ids = (struct digest *)set->data;
    size_t count = set->size / sizeof *ids, kept = 0;
    if (count > 0)
        qsort(ids, count, sizeof *ids, by_bytes);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || by_bytes(&ids[kept - 1], &ids[i]) != 0)
            ids[kept++] = ids[i];
    set->size = kept * sizeof *ids;
}

bool chunk_set_has(const struct buffer *set, const struct digest *id) {
    return set->size > 0 && bsearch(id, set->data, set->size / sizeof *id, sizeof *id, by_bytes);
}

static void note_if_alive(void *names, const char *name, uint64_t size) {
    if (mark_is_alive(name))
        json_array_append_new(names, size > 0 ? json_string(name) : json_null());
}

static int read_announcements(struct chunk_store *chunk_store, struct failure *failure) {
    AUTO_JSON json_t *names = json_array();
    int result = objects()->list(chunk_store_path(chunk_store, DOOMED_FOLDER, NULL).text,
                                 note_if_alive, names, failure);
    for (size_t i = 0; i < json_array_size(names) && (result == 0 || result == -ENOENT); i++)
        result = json_is_null(json_array_get(names, i))
                     ? fail(failure, -ENOSPC, "the store is full, and room is being made")
                     : chunk_store_get(chunk_store, DOOMED_FOLDER,
                                       json_string_value(json_array_get(names, i)),
                                       DOOMED_BYTES_MAX, &chunk_store->doomed, failure);
    chunk_set_sort(&chunk_store->doomed);
    return result == -ENOENT ? 0 : result;
}

int chunk_store_open(struct chunk_store *chunk_store, const char *owner, enum chunk_store_use use,
                     struct failure *failure) {
    snprintf(chunk_store->owner, sizeof chunk_store->owner, "%s", owner);
    chunk_store->entered = wall_now();
    int result =
        (use == CHUNK_STORE_WRITE ? key_find_or_make : key_find)(owner, &chunk_store->key, failure);
    if (result < 0 || use == CHUNK_STORE_LOOK)
        return result;
    chunk_store->mark = chunk_store_path(chunk_store, MARKS_FOLDER, mark_new().text);
    result = objects()->put(chunk_store->mark.text, &(struct buffer){0}, PUT_BULK, failure);
    /* A store that is full, or only to be read, can still be restored from. */
    return use == CHUNK_STORE_READ ? 0 : result ?: read_announcements(chunk_store, failure);
}

void chunk_store_close(struct chunk_store *chunk_store) {
    struct failure unused;
    if (*chunk_store->mark.text)
        objects()->remove(chunk_store->mark.text, &unused);
    *chunk_store->mark.text = '\0';
    buffer_free(&chunk_store->doomed);
}

int chunk_store_put(const struct chunk_store *chunk_store, const char *folder, const char *name,
                    const struct buffer *data, struct failure *failure) {
    if (wall_now() > chunk_store->entered + MARK_LIFETIME / 2)
        return fail(failure, -EHOSTUNREACH, "the store has taken too long");
    AUTO_BUFFER struct buffer sealed = {0};
    struct object_name whole = chunk_store_path(chunk_store, folder, name);
    envelope_seal(&chunk_store->key, whole.text, data->data, data->size, &sealed);
    store_counters->bytes_written += sealed.size;
    return objects()->put(whole.text, &sealed, PUT_REPLACE, failure);
}

int chunk_store_get(const struct chunk_store *chunk_store, const char *folder, const char *name,
                    size_t most, struct buffer *data, struct failure *failure) {
    AUTO_BUFFER struct buffer sealed = {0};
    struct object_name whole = chunk_store_path(chunk_store, folder, name);
    int result = objects()->get(whole.text, envelope_size_for(most), &sealed, failure);
    store_counters->bytes_read += sealed.size;
    if (result == -EFBIG)
        return fail(failure, -EBADMSG, "%s is corrupt: it is too large", whole.text);
    result = result ?: envelope_open(&chunk_store->key, whole.text, &sealed, most, data, failure);
    return result == -ENOKEY ? failure->error = -EBADMSG : result;
}

int chunk_store_charge(const struct chunk_store *chunk_store, uint64_t bytes,
                       struct failure *failure) {
    if (!chunk_store->stored ||
        atomic_fetch_add(chunk_store->stored, bytes) + bytes <= chunk_store->quota)
        return 0;
    *chunk_store->stored -= bytes;
    return fail(
        failure, -EDQUOT,
        "the tenant %s has used its %lu bytes of storage (snapshot_bytes); delete some snapshots",
        chunk_store->owner, chunk_store->quota);
}

/* Keyed, so that a name tells nothing of what is in it. */
static struct digest choose_id(const struct chunk_store *chunk_store, const void *data,
                               size_t size) {
    for (uint32_t attempt = 0;; attempt++) {
        struct hasher hasher;
        hasher_begin(&hasher, &chunk_store->key.secret);
        hasher_add_string(&hasher, "chunk");
        hasher_add(&hasher, &attempt, sizeof attempt);
        hasher_add(&hasher, data, size);
        struct digest id = hasher_end(&hasher);
        if (!chunk_set_has(&chunk_store->doomed, &id))
            return id;
    }
}

int chunk_put(struct chunk_store *chunk_store, const void *data, size_t size, struct digest *ret_id,
              struct failure *failure) {
    *ret_id = choose_id(chunk_store, data, size);
    struct object_name name =
        chunk_store_path(chunk_store, CHUNKS_FOLDER, format_digest(*ret_id).text);
    int64_t known = objects()->measure(name.text, failure);
    if (known >= 0)
        chunk_store->bytes += known;
    if (known != -ENOENT)
        return known < 0 ? (int)known : 0;

    AUTO_BUFFER struct buffer sealed = {0};
    envelope_seal(&chunk_store->key, name.text, data, size, &sealed);
    if (chunk_store_charge(chunk_store, sealed.size, failure) < 0)
        return failure->error;
    chunk_store->bytes += sealed.size;
    chunk_store->added_bytes += sealed.size;
    store_counters->bytes_written += sealed.size;
    return objects()->put(name.text, &sealed, PUT_BULK, failure);
}

int chunk_get(const struct chunk_store *chunk_store, const struct digest *id, size_t size,
              struct buffer *data, struct failure *failure) {
    struct digest_text name = format_digest(*id);
    size_t before = data->size;
    int result =
        chunk_store_get(chunk_store, CHUNKS_FOLDER, name.text, CHUNK_BYTES_MAX, data, failure);
    if (result == -ENOENT || (result == 0 && data->size - before != size))
        return fail(failure, -EBADMSG, "%s is %s",
                    chunk_store_path(chunk_store, CHUNKS_FOLDER, name.text).text,
                    result < 0 ? "missing" : "corrupt: it has another size");
    return result;
}
