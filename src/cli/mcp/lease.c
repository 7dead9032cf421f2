#include "cli/mcp/lease.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/random.h"
#include "lib/text.h"

/* It can draw charts. */
#define PREFERRED_IMAGE "python-ds"
#define RENEWALS_PER_TIMEOUT 3
#define HANDLE_LABEL "mcp-sandbox"
#define PAUSED_TTL_S 86400

/* A failure shows at the next call of a tool. */
static void renew(struct lease *lease, struct client *client) {
    struct failure unused;
    AUTO_FREE char *path = session_path_of(lease->id);
    AUTO_JSON json_t *body = json_pack("{s:i}", "timeout_s", lease->timeout_s);
    client_call(client, &(struct api_call){"PATCH", path, .json = body}, NULL, &unused);
}

static void *keep_alive(void *userdata) {
    struct lease *lease = userdata;
    struct client client;
    struct failure failure;
    if (client_open(&client, &failure) < 0)
        return NULL;
    for (;;) {
        usleep(MIN(lease->timeout_s, 3000) * 1000000 / RENEWALS_PER_TIMEOUT);
        pthread_mutex_lock(&lease->lock);
        if (lease->id)
            renew(lease, &client);
        pthread_mutex_unlock(&lease->lock);
    }
}

static bool is_live(struct lease *lease, struct client *client) {
    struct failure unused;
    AUTO_FREE char *path = session_path_of(lease->id);
    AUTO_JSON json_t *session = NULL;
    client_call(client, &(struct api_call){"GET", path}, &session, &unused);
    return client->status != 404 && !json_get_string(session, "reason");
}

/* `snapshot` may be NULL. A full one brings its own machine. */
static int create(struct lease *lease, struct client *client, const char *snapshot,
                  struct failure *failure) {
    static const char *const of_machine[] = {"image", "size", "cpus", "memory_mib", "volumes"};
    AUTO_JSON json_t *body = json_deep_copy(lease->wanted), *session = NULL;
    json_object_set_new(body, "snapshot", json_string(snapshot));
    for (size_t i = 0; snapshot && i < ARRAY_SIZE(of_machine); i++)
        json_object_del(body, of_machine[i]);
    /* Nothing renews it while its user is away, so it waits for them. */
    if (lease->is_per_call) {
        json_object_update_missing_new(body, json_pack("{s:{}, s:s, s:i}", "labels", "on_timeout",
                                                       "pause", "paused_ttl_s", PAUSED_TTL_S));
        json_object_set_new(json_object_get(body, "labels"), HANDLE_LABEL,
                            json_string(lease->handle));
    }
    bool is_free = !json_object_get(body, "image") && !json_object_get(body, "snapshot");
    AUTO_JSON json_t *images = is_free ? client_list_all(client, "/v1/images", failure) : NULL;
    for (size_t i = 0; i < json_array_size(images); i++)
        if (equal(json_get_string(json_array_get(images, i), "name"), PREFERRED_IMAGE))
            json_object_set_new(body, "image", json_string(PREFERRED_IMAGE));
    if (client_call(client,
                    &(struct api_call){"POST", "/v1/sessions", .json = body,
                                       .negotiable = " paused_ttl_s "},
                    &session, failure) < 0)
        return failure->error;
    lease->id = copy_string(json_get_string(session, "id") ?: "");
    lease->timeout_s = MAX((unsigned)json_get_number(session, "timeout_s", 1), 1);
    pthread_t thread;
    lease->is_renewing = lease->is_renewing || lease->is_per_call ||
                         pthread_create(&thread, NULL, keep_alive, lease) == 0;
    return 0;
}

int lease_find(struct lease *lease, struct client *client, const char *handle,
               struct failure *failure) {
    if (!handle) {
        random_id(lease->handle, sizeof lease->handle);
        return 0;
    }
    if (strlen(handle) != HANDLE_CHARS || !has_only(handle, LOWER_CASE_AND_DIGITS))
        return fail(failure, -EINVAL, "\"sandbox\" must be what create_sandbox has returned");
    memcpy(lease->handle, handle, sizeof lease->handle);
    AUTO_FREE char *path = format_string("/v1/sessions?label=" HANDLE_LABEL "%%3D%s", handle);
    AUTO_JSON json_t *found = client_list_all(client, path, failure);
    const json_t *newest = json_array_get(found, json_array_size(found) - 1);
    if (!newest)
        return found ? 0 : failure->error;
    lease->id = copy_string(json_get_string(newest, "id") ?: "");
    lease->timeout_s = MAX((unsigned)json_get_number(newest, "timeout_s", 1), 1);
    renew(lease, client);
    return 0;
}

char *lease_take(struct lease *lease, struct client *client, bool *ret_was_lost,
                 struct failure *failure) {
    *ret_was_lost = false;
    if (lease->borrowed)
        return copy_string(lease->borrowed);
    pthread_mutex_lock(&lease->lock);
    *ret_was_lost = lease->is_per_call ? !lease->id : lease->id && !is_live(lease, client);
    if (*ret_was_lost) {
        free(lease->id);
        lease->id = NULL;
    }
    char *taken =
        lease->id || create(lease, client, NULL, failure) == 0 ? copy_string(lease->id) : NULL;
    pthread_mutex_unlock(&lease->lock);
    return taken;
}

int lease_restore(struct lease *lease, struct client *client, const char *snapshot,
                  struct failure *failure) {
    pthread_mutex_lock(&lease->lock);
    char *old = lease->id;
    AUTO_FREE char *path = old ? session_path_of(old) : NULL;
    int result = create(lease, client, snapshot, failure);
    if (result == 0 && old) {
        /* If this fails, it ends at its timeout. */
        client_call(client, &(struct api_call){"DELETE", path}, NULL, failure);
        free(old);
    }
    pthread_mutex_unlock(&lease->lock);
    return result;
}

static json_t *allow_list_in(const json_t *settings) {
    return json_incref(json_object_get(json_object_get(settings, "network"), "allow"))
               ?: json_array();
}

json_t *lease_allow_list(const struct lease *lease, struct client *client) {
    if (!lease->borrowed && json_object_get(lease->wanted, "network"))
        return allow_list_in(lease->wanted);
    struct failure unused;
    AUTO_FREE char *path = lease->borrowed ? session_path_of(lease->borrowed) : NULL;
    AUTO_JSON json_t *session = NULL;
    if (lease->borrowed)
        return client_call(client, &(struct api_call){"GET", path}, &session, &unused) < 0
                   ? NULL
                   : allow_list_in(session);
    AUTO_JSON json_t *tenants = client_list_all(client, "/v1/tenants", &unused);
    for (size_t i = 0; i < json_array_size(tenants); i++) {
        const json_t *tenant = json_array_get(tenants, i);
        if (json_array_size(tenants) == 1 ||
            strcasecmp(json_get_string(tenant, "name") ?: "",
                       json_get_string(lease->wanted, "tenant") ?: "default") == 0)
            return allow_list_in(json_object_get(tenant, "defaults"));
    }
    return NULL;
}

int lease_end(struct lease *lease, struct client *client, struct failure *failure) {
    pthread_mutex_lock(&lease->lock);
    AUTO_FREE char *path = lease->id ? session_path_of(lease->id) : NULL;
    int result = path ? client_call(client, &(struct api_call){"DELETE", path}, NULL, failure) : 0;
    if (path && result == 0) {
        free(lease->id);
        lease->id = NULL;
    }
    pthread_mutex_unlock(&lease->lock);
    return result;
}
