#include "core/storage/snapshots.h"

#include "core/db/shared.h"
#include "core/storage/service.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/json.h"
#include "lib/log.h"

static const struct storage_observer *observer;

void storage_observe(const struct storage_observer *given) {
    observer = given;
}

static json_t *request_about(const char *operation, const char *owner, const char *folder,
                             const char *name) {
    return json_pack("{s:s, s:s, s:s*, s:s*}", "op", operation, "owner", owner, "folder", folder,
                     "name", name);
}

int storage_save(const struct save_order *order, enum part first_part, enum part last_part,
                 json_t *layer, const struct message_fds *files, struct failure *failure) {
    AUTO_JSON json_t *reply = NULL;
    json_t *request = request_about("save", order->owner, order->folder, order->name);
    if (shared_is_on())
        json_object_set_new(order->header, "number", shared_number());
    json_object_update_new(request, json_pack("{s:O, s:I, s:i, s:i, s:o*}", "header", order->header,
                                              "quota", (json_int_t)order->quota, "first_part",
                                              first_part, "last_part", last_part, "layer", layer));
    int result = storage_call(NULL, request, files, &reply, failure);
    observer->note_garbage(order->owner,
                           result < 0 ? 0 : json_get_integer(order->header, "expires_us"));
    if (reply) {
        observer->note_size(order->owner, json_get_integer(reply, "owner_bytes"));
        json_object_update(json_object_get(order->header, "summary"),
                           json_object_get(reply, "sizes"));
    }
    if (reply && result < 0)
        storage_discard(order->owner, order->folder, order->name);
    return result;
}

int storage_save_archive(const struct save_order *order, int archive, struct failure *failure) {
    return storage_save(order, PART_ARCHIVE, PART_ARCHIVE, NULL,
                        &(struct message_fds){{archive}, 1}, failure);
}

int storage_remove(const char *owner, const char *folder, const char *name,
                   struct failure *failure) {
    int result =
        storage_call(NULL, request_about("remove", owner, folder, name), NULL, NULL, failure);
    observer->note_garbage(owner, 0);
    return result;
}

WAITS static void discard(void *userdata) {
    const char *const *path = userdata;
    AUTO_FREE char *owner = copy_string(path[0]), *name = copy_string(path[2]);
    struct failure failure;
    if (storage_remove(owner, path[1], name, &failure) < 0)
        log_warning("%s stays in the store until it expires: %s", name, failure.text);
}

void storage_discard(const char *owner, const char *folder, const char *name) {
    task_start(discard, (const char *[]){owner, folder, name});
}

int storage_delete_key(const char *owner, struct failure *failure) {
    int result =
        storage_call(NULL, request_about("delete_key", owner, NULL, NULL), NULL, NULL, failure);
    observer->note_garbage(owner, 0);
    observer->note_garbage(NULL, 0);
    return result;
}

int stored_open(const char *owner, const char *folder, const char *name, struct stored **ret_stored,
                struct failure *failure) {
    struct stored *stored = *ret_stored = NEW(struct stored);
    *stored = (struct stored){1, copy_string(owner), copy_string(name), folder, .connection = -1};
    return stored_reopen(stored, failure);
}

int stored_reopen(struct stored *stored, struct failure *failure) {
    AUTO_JSON json_t *reply = NULL;
    close_fd(&stored->connection);
    int result = storage_call(&stored->connection,
                              request_about("open", stored->owner, stored->folder, stored->name),
                              NULL, &reply, failure);
    stored->header = stored->header ?: json_incref(json_object_get(reply, "header"));
    return result;
}

struct stored *stored_ref(struct stored *stored) {
    stored->references++;
    return stored;
}

void stored_release(struct stored **pointer) {
    struct stored *stored = *pointer;
    *pointer = NULL;
    if (!stored || --stored->references > 0)
        return;
    close_fd(&stored->connection);
    if (stored->is_spent)
        storage_discard(stored->owner, stored->folder, stored->name);
    json_decref(stored->header);
    free(stored->owner);
    free(stored->name);
    free(stored);
}

bool stored_is_full(const struct stored *stored) {
    return json_object_get(stored->header, "origin") ||
           json_object_get(stored->header, "checkpoint");
}

int stored_fetch_stream(struct stored *stored, enum part part, int fd, struct failure *failure) {
    if (fd < 0)
        return fail_because(failure, fd, "cannot unpack the snapshot");
    return storage_call(&stored->connection,
                        json_pack("{s:s, s:i}", "op", "fetch_stream", "part", part),
                        &(struct message_fds){{fd}, 1}, NULL, failure);
}
