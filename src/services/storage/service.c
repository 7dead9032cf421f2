#include "services/storage/service.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/disk_reserve.h"
#include "lib/rpc.h"
#include "lib/text.h"
#include "services/storage/bases.h"
#include "services/storage/keys.h"
#include "services/storage/master_keys.h"
#include "services/storage/objects.h"
#include "services/storage/owners.h"
#include "services/storage/pager.h"
#include "services/storage/saving.h"
#include "services/storage/streams.h"

#define USAGE_PAGE_BYTES_MAX (16 * MIB)

/* One connection, and what it has open. */
struct client {
    int socket;
    json_t *request, *reply;
    struct message_fds files;
    struct chunk_store store;
    struct manifest manifest;
    struct master_keys keys;
};

int service_share_counters(int fd, struct failure *failure) {
    store_counters = mmap(NULL, sizeof *store_counters, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (store_counters == MAP_FAILED)
        return fail_errno(failure, "cannot share memory with the core");
    disk_set_reserve(&store_counters->reserved_disk_bytes);
    return 0;
}

void service_reply(int socket, json_t *reply, const struct failure *failure) {
    if (failure) {
        json_decref(reply);
        reply = json_pack("{s:i, s:o}", "error", failure->error, "cause",
                          json_repaired_string(failure->text));
    }
    /* The core must not wait for one that was never sent. */
    if (rpc_send(socket, reply, NULL) < 0)
        shutdown(socket, SHUT_RDWR);
}

static const char *text_of(const struct client *client, const char *name) {
    return json_get_string(client->request, name) ?: "";
}

static int read_keys(struct client *client, struct failure *failure) {
    return master_keys_read(text_of(client, "master_key"), &client->keys, failure);
}

static int adopt_keys(struct client *client, struct failure *failure) {
    if (client->keys.count > 0)
        master_keys_adopt(&client->keys);
    return 0;
}

static int save(struct client *client, struct failure *failure) {
    struct owner *owner = owner_named(text_of(client, "owner"));
    struct chunk_store *store = &client->store;
    store->stored = &owner->bytes;
    store->quota = json_get_integer(client->request, "quota");
    if (chunk_store_open(store, owner->name, CHUNK_STORE_WRITE, failure) < 0 ||
        snapshot_save(store, client->request, &client->files, failure) < 0)
        return failure->error;
    return json_object_update_new(
        client->reply,
        json_pack("{s:I, s:{s:I, s:I}}", "owner_bytes", (json_int_t)owner->bytes, "sizes", "bytes",
                  (json_int_t)store->bytes, "added_bytes", (json_int_t)store->added_bytes));
}

static int remove_manifest(struct client *client, struct failure *failure) {
    const char *folder = text_of(client, "folder");
    const struct chunk_store *store = &client->store;
    int result =
        chunk_store_open(&client->store, text_of(client, "owner"), CHUNK_STORE_LOOK, failure);
    if (result == 0)
        result = objects()->remove(chunk_store_path(store, folder, text_of(client, "name")).text,
                                   failure)
                     ?: objects()->flush(chunk_store_path(store, folder, NULL).text, failure);
    return result == -ENOENT ? 0 : result;
}

static int delete_key(struct client *client, struct failure *failure) {
    if (key_shred(text_of(client, "owner"), NULL, failure) < 0)
        return failure->error;
    owner_named(text_of(client, "owner"))->bytes = 0;
    return 0;
}

static int list_folder(struct client *client, const char *folder, struct failure *failure) {
    json_t *names = objects_list(folder, failure);
    return names ? json_object_set_new(client->reply, "names", names) : failure->error;
}

static int list_snapshots(struct client *client, struct failure *failure) {
    return chunk_store_open(&client->store, text_of(client, "owner"), CHUNK_STORE_LOOK, failure)
               ?: list_folder(client, chunk_store_path(&client->store, SNAPSHOTS_FOLDER, NULL).text,
                              failure);
}

static int open_manifest(struct client *client, struct failure *failure) {
    const char *owner = text_of(client, "owner"), *name = text_of(client, "name");
    int result = chunk_store_open(&client->store, owner, CHUNK_STORE_READ, failure)
                     ?: manifest_get(&client->store, text_of(client, "folder"), name,
                                     &client->manifest, failure);
    json_t *header = client->manifest.header;
    if (result == -ENOENT ||
        (result == 0 && (uint64_t)json_get_integer(header, "expires_us") <= wall_now()))
        return fail(failure, -ENOENT, "the tenant %s has no %s in the store", owner, name);
    return result ?: json_object_set(client->reply, "header", header);
}

static int fetch_stream(struct client *client, struct failure *failure) {
    return stream_fetch(&client->store, &client->manifest,
                        json_get_integer(client->request, "part"), client->files.fds[0], failure);
}

static int fetch_layer(struct client *client, struct failure *failure) {
    return snapshot_fetch_layer(&client->store, &client->manifest, client->files.fds[0],
                                json_get_bool(client->request, "is_lazy"), failure);
}

static int fetch_base(struct client *client, struct failure *failure) {
    const json_t *header = client->manifest.header;
    const struct layer_shape shape = layer_shape_in(header);
    return base_fetch(json_get_string(header, "base") ?: "", &shape, client->files.fds, failure);
}

static int page(struct client *client, struct failure *failure) {
    const struct paging paging = {&client->store,
                                  &client->manifest,
                                  client->socket,
                                  client->files.fds[0],
                                  client->files.count > 1 ? client->files.fds[1] : -1,
                                  json_get_integer(client->request, "prefetch_after_us"),
                                  json_get_bool(client->request, "is_adopted")};
    int result = pager_run(&paging, failure);
    json_object_set_new(client->reply, "is_complete", json_boolean(result > 0));
    return MIN(result, 0);
}

/* A key that cannot be rewrapped is reported, and keeps no other owner from being collected. */
static int scan_owners(struct client *client, struct failure *failure) {
    if (list_folder(client, KEYS_FOLDER, failure) < 0)
        return failure->error;
    const json_t *names = json_object_get(client->reply, "names");
    int waiting = shredded_collect(failure), rewrapped = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        struct failure cause;
        int result = key_rewrap(json_string_value(json_array_get(names, i)), &cause);
        rewrapped += result > 0;
        if (result < 0 && result != -ENOENT)
            waiting = fail(failure, result, "%s", cause.text);
    }
    return json_object_update_new(
        client->reply,
        json_pack("{s:b, s:i, s:o*}", "is_done", waiting == 0, "rewrapped", rewrapped, "trouble",
                  waiting < 0 ? json_repaired_string(failure->text) : NULL));
}

/* What was stored during the round still counts. */
static int run_round(struct client *client, struct failure *failure) {
    struct owner *owner = owner_named(text_of(client, "owner"));
    struct sweep *round = &owner->sweep;
    uint64_t counted = owner->bytes;
    if (sweep_run(round, owner->name, failure) < 0)
        return failure->error;
    bool is_done = !*round->announcement.text;
    if (is_done)
        owner->bytes += round->bytes - MIN(counted, owner->bytes);
    json_object_update_new(client->reply,
                           json_pack("{s:b, s:I, s:I, s:o, s:o}", "is_done", is_done, "owner_bytes",
                                     (json_int_t)owner->bytes, "next_expiry",
                                     (json_int_t)MIN(round->next_expiry, INT64_MAX), "snapshots",
                                     round->snapshots, "paused", round->paused));
    round->snapshots = round->paused = NULL;
    return 0;
}

static int sweep(struct client *client, struct failure *failure) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    int result = run_round(client, failure);
    pthread_mutex_unlock(&lock);
    return result;
}

static int export_audit(struct client *client, struct failure *failure) {
    AUTO_FREE char *name = format_string(AUDIT_FOLDER "/%s", text_of(client, "name"));
    const char *lines = text_of(client, "lines");
    return objects()->put(name, &(struct buffer){(char *)lines, strlen(lines)}, PUT_REPLACE,
                          failure);
}

/* With a name that is later than them all, it also leaves that note in their place. */
static int visit_notes(struct client *client, struct failure *failure) {
    const char *own = text_of(client, "name");
    if (list_folder(client, CATALOG_NOTES_FOLDER, failure) < 0)
        return failure->error;
    const json_t *names = json_object_get(client->reply, "names");
    bool is_latest = *own;
    for (size_t i = 0; i < json_array_size(names); i++)
        is_latest &= strcmp(json_string_value(json_array_get(names, i)), own) < 0;
    AUTO_FREE char *path = format_string(CATALOG_NOTES_FOLDER "/%s", own);
    if (is_latest && objects()->put(path, &(struct buffer){0}, PUT_REPLACE, failure) < 0)
        return failure->error;
    for (size_t i = 0; is_latest && i < json_array_size(names); i++) {
        AUTO_FREE char *earlier =
            format_string(CATALOG_NOTES_FOLDER "/%s", json_string_value(json_array_get(names, i)));
        objects()->remove(earlier, &(struct failure){0});
    }
    return 0;
}

static char *usage_object(const struct client *client) {
    return format_string(USAGE_FOLDER "/%s", text_of(client, "name"));
}

static int put_usage(struct client *client, struct failure *failure) {
    AUTO_FREE char *name = usage_object(client);
    const char *text = text_of(client, "text");
    return objects()->put(name, &(struct buffer){(char *)text, strlen(text)}, PUT_REPLACE, failure);
}

static int get_usage(struct client *client, struct failure *failure) {
    AUTO_FREE char *name = usage_object(client);
    AUTO_BUFFER struct buffer text = {0};
    return objects()->get(name, USAGE_PAGE_BYTES_MAX, &text, failure)
               ?: json_object_set_new(client->reply, "text",
                                      json_repaired(text.data ?: "", text.size));
}

static int remove_usage(struct client *client, struct failure *failure) {
    AUTO_FREE char *name = usage_object(client);
    return objects()->remove(name, failure);
}

static int list_usage(struct client *client, struct failure *failure) {
    return list_folder(client, USAGE_FOLDER, failure);
}

static const struct operation {
    const char *name;
    int (*run)(struct client *client, struct failure *failure);
    bool needs_manifest; /* and the others need a connection that has none */
    bool goes_on;        /* others may follow on its connection */
    size_t files;        /* at least */
    bool needs_folder;
} operations[] = {
    {"read_keys", read_keys, .goes_on = true},
    {"adopt_keys", adopt_keys},
    {"save", save, .files = 1, .needs_folder = true},
    {"remove", remove_manifest, .needs_folder = true},
    {"delete_key", delete_key},
    {"list", list_snapshots},
    {"open", open_manifest, .goes_on = true, .needs_folder = true},
    {"fetch_stream", fetch_stream, true, true, 1},
    {"fetch_layer", fetch_layer, true, true, 1},
    {"fetch_base", fetch_base, true, true, 2},
    {"page", page, true, true, 1},
    {"scan_owners", scan_owners},
    {"sweep", sweep},
    {"export_audit", export_audit},
    {"visit_notes", visit_notes},
    {"put_usage", put_usage},
    {"get_usage", get_usage},
    {"remove_usage", remove_usage},
    {"list_usage", list_usage},
    {0},
};

/* The core may have been taken over, so no name of its may lead out of its folder. */
static bool is_valid(const struct client *client, const struct operation *operation) {
    const char *folder = text_of(client, "folder"), *owner = text_of(client, "owner");
    return operation->name && operation->needs_manifest == (client->manifest.header != NULL) &&
           client->files.count >= operation->files &&
           (*folder ? equal(folder, SNAPSHOTS_FOLDER) || equal(folder, PAUSED_FOLDER)
                    : !operation->needs_folder) &&
           *owner != '.' && !strpbrk(owner, "/?#%") && !strstr(text_of(client, "name"), "../") &&
           !strpbrk(text_of(client, "name"), "?#%");
}

/* A mark is gone before the last reply, so that the collector which follows does not wait for it.
 */
static bool serve_request(struct client *client) {
    const struct operation *operation = operations;
    while (operation->name && !equal(operation->name, text_of(client, "op")))
        operation++;
    struct failure failure;
    client->reply = json_object();
    failure.error = is_valid(client, operation)
                        ? operation->run(client, &failure)
                        : fail(&failure, -EINVAL, "the request to the store is not valid");
    bool goes_on = failure.error == 0 && operation->goes_on;
    message_fds_close(&client->files);
    json_decref(client->request);
    if (!goes_on)
        chunk_store_close(&client->store);
    service_reply(client->socket, client->reply, failure.error ? &failure : NULL);
    return goes_on;
}

static void *serve_client(void *userdata) {
    AUTO_FREE struct client *client = userdata;
    pthread_detach(pthread_self());
    while (rpc_receive(client->socket, &client->request, &client->files) == 0 &&
           serve_request(client))
        continue;
    chunk_store_close(&client->store);
    manifest_free(&client->manifest);
    close(client->socket);
    return NULL;
}

/* To the core, a connection that closes is a store that does not work. */
void service_run(int socket) {
    struct message_fds files;
    for (char unused; message_receive(socket, &unused, sizeof unused, &files) == 0;) {
        pthread_t thread;
        struct client *client = NEW(struct client);
        client->socket = files.fds[0];
        if (files.count != 1 || pthread_create(&thread, NULL, serve_client, client) != 0) {
            message_fds_close(&files);
            free(client);
        }
    }
}
