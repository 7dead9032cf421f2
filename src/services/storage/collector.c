#include "services/storage/collector.h"

#include <sys/param.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/parallel.h"
#include "lib/text.h"
#include "services/storage/keys.h"
#include "services/storage/manifest.h"
#include "services/storage/objects.h"

struct chunk_entry {
    struct digest id;
    uint64_t size;
};

/* What a chunk store has, and what of it is needed. */
struct survey {
    struct buffer chunks; /* entries */
    struct buffer needed; /* a set */
    bool is_unsure;       /* a manifest could not be read, and may need any chunk */
};

struct removal {
    const struct chunk_store *chunk_store;
    const char *folder;
    const json_t *names;
};

static json_t *names_in(const struct chunk_store *chunk_store, const char *folder,
                        struct failure *failure) {
    return objects_list(chunk_store_path(chunk_store, folder, NULL).text, failure);
}

static const char *name_at(const json_t *names, size_t index) {
    return json_string_value(json_array_get(names, index));
}

static int remove_one(void *userdata, size_t index, struct failure *failure) {
    const struct removal *removal = userdata;
    return objects()->remove(
        chunk_store_path(removal->chunk_store, removal->folder, name_at(removal->names, index))
            .text,
        failure);
}

static int remove_all(const struct chunk_store *chunk_store, const char *folder,
                      const json_t *names, struct failure *failure) {
    return parallel_run(json_array_size(names), objects()->threads, remove_one,
                        &(struct removal){chunk_store, folder, names}, failure);
}

/* Removes those of a folder that are dead, and gives the others; NULL on failure. */
static json_t *living_in(const struct chunk_store *chunk_store, const char *folder,
                         struct failure *failure) {
    AUTO_JSON json_t *names = names_in(chunk_store, folder, failure), *living = json_array(),
                     *dead = json_array();
    for (size_t i = 0; i < json_array_size(names); i++)
        json_array_append(mark_is_alive(name_at(names, i)) ? living : dead,
                          json_array_get(names, i));
    return !names || remove_all(chunk_store, folder, dead, failure) < 0 ? NULL
                                                                        : json_incref(living);
}

static int read_manifest(const struct chunk_store *chunk_store, const char *folder,
                         const char *name, struct sweep *sweep, struct survey *survey,
                         struct failure *failure) {
    AUTO_MANIFEST struct manifest manifest = {0};
    int result = manifest_get(chunk_store, folder, name, &manifest, failure);
    bool is_snapshot = equal(folder, SNAPSHOTS_FOLDER);
    if (result == -EBADMSG || result == -ENOEXEC) {
        log_warning("no chunk of %s is removed while this is there: %s", chunk_store->owner,
                    failure->text);
        survey->is_unsure = true;
        return is_snapshot ? json_object_set_new(sweep->snapshots, name, json_null()) : 0;
    }
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    uint64_t expires = json_get_integer(manifest.header, "expires_us");
    if (expires <= cautious_now())
        return objects()->remove(chunk_store_path(chunk_store, folder, name).text, failure);

    sweep->bytes += manifest_cost(&manifest);
    sweep->next_expiry = MIN(sweep->next_expiry, expires);
    if (is_snapshot)
        json_object_set_new(sweep->snapshots, name,
                            json_pack("{s:O*, s:O*, s:I}", "number",
                                      json_object_get(manifest.header, "number"), "summary",
                                      json_object_get(manifest.header, "summary"), "expires_us",
                                      (json_int_t)expires));
    else if (equal(json_get_string(manifest.header, "user"), objects_user()))
        json_object_set_new(sweep->paused, name, json_stringn(name, strcspn(name, ".")));
    size_t before = survey->needed.size;
    for (size_t i = 0; i < manifest_count(&manifest); i++)
        buffer_append(&survey->needed, &manifest_piece(&manifest, i)->chunk, sizeof(struct digest));
    /* Snapshots mostly repeat each other, so this keeps the set's memory near its size. */
    if (before > 0 && __builtin_clzl(before) != __builtin_clzl(survey->needed.size))
        chunk_set_sort(&survey->needed);
    return 0;
}

static void note_chunk(void *chunks, const char *name, uint64_t size) {
    struct chunk_entry entry = {.size = size};
    if (parse_hex(name, &entry.id, sizeof entry.id))
        buffer_append(chunks, &entry, sizeof entry);
}

/* A manifest that is gone must stay so through a power cut, before its chunks go. */
static int take_survey(const struct chunk_store *chunk_store, struct sweep *sweep,
                       struct survey *survey, struct failure *failure) {
    static const char *const folders[] = {SNAPSHOTS_FOLDER, PAUSED_FOLDER};
    json_object_clear(sweep->snapshots);
    sweep->bytes = 0;
    if (objects()->list(chunk_store_path(chunk_store, CHUNKS_FOLDER, NULL).text, note_chunk,
                        &survey->chunks, failure) < 0)
        return failure->error;
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        AUTO_JSON json_t *names = names_in(chunk_store, folders[i], failure);
        for (size_t each = 0; each < json_array_size(names); each++)
            if (read_manifest(chunk_store, folders[i], name_at(names, each), sweep, survey,
                              failure) < 0)
                return failure->error;
        if (!names ||
            objects()->flush(chunk_store_path(chunk_store, folders[i], NULL).text, failure) < 0)
            return failure->error;
    }
    chunk_set_sort(&survey->needed);
    return 0;
}

/* Counts the bytes that stay. Without an announcement, it finds what to doom; with one, it removes
 * what is still of no use. */
static int judge_chunks(const struct chunk_store *chunk_store, struct sweep *sweep, bool removes,
                        struct failure *failure) {
    struct survey survey = {0};
    AUTO_JSON json_t *names = json_array();
    int result = take_survey(chunk_store, sweep, &survey, failure);
    const struct chunk_entry *chunks = (const struct chunk_entry *)survey.chunks.data;
    for (size_t i = 0; result == 0 && i < survey.chunks.size / sizeof *chunks; i++) {
        bool is_needed = survey.is_unsure || chunk_set_has(&survey.needed, &chunks[i].id);
        if (!is_needed && removes && chunk_set_has(&sweep->doomed, &chunks[i].id))
            json_array_append_new(names, json_string(format_digest(chunks[i].id).text));
        else
            sweep->bytes += chunks[i].size;
        if (!is_needed && !removes)
            buffer_append(&sweep->doomed, &chunks[i].id, sizeof chunks[i].id);
    }
    buffer_free(&survey.chunks);
    buffer_free(&survey.needed);
    return result ?: remove_all(chunk_store, CHUNKS_FOLDER, names, failure);
}

static void forget_announcement(struct sweep *sweep) {
    *sweep->announcement.text = '\0';
    buffer_free(&sweep->doomed);
    json_decref(sweep->marks);
    sweep->marks = NULL;
}

static int announce(const struct chunk_store *chunk_store, struct sweep *sweep,
                    struct failure *failure) {
    AUTO_JSON json_t *others = living_in(chunk_store, DOOMED_FOLDER, failure),
                     *marks = others ? living_in(chunk_store, MARKS_FOLDER, failure) : NULL;
    if (!marks || judge_chunks(chunk_store, sweep, false, failure) < 0)
        return failure->error;
    if (sweep->doomed.size == 0)
        return 0;
    chunk_set_sort(&sweep->doomed);
    sweep->announcement = mark_new();
    sweep->announced = wall_now();
    int result = chunk_store_put(chunk_store, DOOMED_FOLDER, sweep->announcement.text,
                                 &sweep->doomed, failure);
    if (result == -ENOSPC)
        result = objects()->put(
            chunk_store_path(chunk_store, DOOMED_FOLDER, sweep->announcement.text).text,
            &(struct buffer){0}, PUT_BULK, failure);
    if (result < 0)
        return result;
    sweep->marks = living_in(chunk_store, MARKS_FOLDER, failure);
    return sweep->marks ? 0 : failure->error;
}

/* Returns 1 while one of the marks that it waits for is there. */
static int conclude(const struct chunk_store *chunk_store, struct sweep *sweep,
                    struct failure *failure) {
    AUTO_JSON json_t *marks = living_in(chunk_store, MARKS_FOLDER, failure);
    if (!marks)
        return failure->error;
    /* It is too late to remove anything, but a round that ends must report what is there. */
    if (wall_now() > sweep->announced + MARK_LIFETIME / 2)
        return judge_chunks(chunk_store, sweep, false, failure);
    for (size_t i = 0; i < json_array_size(marks); i++)
        if (json_lists(sweep->marks, name_at(marks, i)))
            return 1;
    return judge_chunks(chunk_store, sweep, true, failure);
}

int sweep_run(struct sweep *sweep, const char *owner, struct failure *failure) {
    struct chunk_store chunk_store = {0};
    json_decref(sweep->snapshots);
    json_decref(sweep->paused);
    sweep->snapshots = json_object();
    sweep->paused = json_object();
    sweep->next_expiry = UINT64_MAX;
    int result = chunk_store_open(&chunk_store, owner, CHUNK_STORE_LOOK, failure);
    if (result == -ENOENT) {
        forget_announcement(sweep);
        sweep->bytes = 0;
        return 0;
    }
    if (result == 0 && !*sweep->announcement.text)
        result = announce(&chunk_store, sweep, failure);
    if (result == 0 && *sweep->announcement.text)
        result = conclude(&chunk_store, sweep, failure);
    if (result <= 0) {
        struct failure unused;
        if (*sweep->announcement.text)
            objects()->remove(
                chunk_store_path(&chunk_store, DOOMED_FOLDER, sweep->announcement.text).text,
                &unused);
        forget_announcement(sweep);
    }
    chunk_store_close(&chunk_store);
    return MIN(result, 0);
}

void sweep_free(struct sweep *sweep) {
    forget_announcement(sweep);
    json_decref(sweep->snapshots);
    json_decref(sweep->paused);
}

/* Returns 1 while someone may still be writing there. */
static int remove_chunk_store(const char *note, struct failure *failure) {
    static const char *const folders[] = {SNAPSHOTS_FOLDER, PAUSED_FOLDER, CHUNKS_FOLDER,
                                          DOOMED_FOLDER};
    const char *id = strrchr(note, '.');
    struct chunk_store chunk_store = {0};
    if (!id)
        return 0;
    snprintf(chunk_store.owner, sizeof chunk_store.owner, "%.*s", (int)(id - note), note);
    snprintf(chunk_store.key.id, sizeof chunk_store.key.id, "%s", id + 1);
    AUTO_JSON json_t *marks = key_shred(chunk_store.owner, chunk_store.key.id, failure) < 0
                                  ? NULL
                                  : living_in(&chunk_store, MARKS_FOLDER, failure);
    if (!marks)
        return failure->error;
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        AUTO_JSON json_t *names = names_in(&chunk_store, folders[i], failure);
        if (!names || remove_all(&chunk_store, folders[i], names, failure) < 0)
            return failure->error;
    }
    AUTO_FREE char *name = format_string(SHREDDED_FOLDER "/%s", note);
    return json_array_size(marks) > 0 ? 1 : objects()->remove(name, failure);
}

int shredded_collect(struct failure *failure) {
    AUTO_JSON json_t *notes = objects_list(SHREDDED_FOLDER, failure);
    int result = notes ? 0 : failure->error, waiting = 0;
    for (size_t i = 0; i < json_array_size(notes) && result >= 0; i++)
        waiting += result = remove_chunk_store(name_at(notes, i), failure);
    return result < 0 ? result : waiting;
}
