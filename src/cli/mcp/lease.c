#include "cli/mcp/lease.h"

#include <pthread.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* It can draw charts. */
#define PREFERRED_IMAGE "python-ds"
#define RENEWALS_PER_TIMEOUT 3

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *wanted;
static char *id;
static bool is_borrowed, is_renewing;
static _Atomic unsigned timeout_s;

void lease_configure(json_t *body, const char *given) {
    wanted = json_incref(body);
    is_borrowed = given != NULL;
    id = given ? copy_string(given) : NULL;
}

bool lease_is_borrowed(void) {
    return is_borrowed;
}

/* A failure shows at the next call of a tool. */
static void renew(struct client *client) {
    struct failure unused;
    AUTO_FREE char *path = session_path_of(id);
    AUTO_JSON json_t *body = json_pack("{s:i}", "timeout_s", timeout_s);
    client_call(client, &(struct api_call){"PATCH", path, .json = body}, NULL, &unused);
}

static void *keep_alive(void *unused) {
    struct client client;
    struct failure failure;
    if (client_open(&client, &failure) < 0)
        return NULL;
    for (;;) {
        usleep(MIN(timeout_s, 3000) * 1000000 / RENEWALS_PER_TIMEOUT);
        pthread_mutex_lock(&lock);
        if (id)
            renew(&client);
        pthread_mutex_unlock(&lock);
    }
}

static bool is_live(struct client *client) {
    struct failure unused;
    AUTO_FREE char *path = session_path_of(id);
    AUTO_JSON json_t *session = NULL;
    client_call(client, &(struct api_call){"GET", path}, &session, &unused);
    return client->status != 404 && !json_get_string(session, "reason");
}

/* `snapshot` may be NULL. A full one brings its own machine. */
static int create(struct client *client, const char *snapshot, struct failure *failure) {
    static const char *const of_machine[] = {"image", "size", "cpus", "memory_mib", "volumes"};
    AUTO_JSON json_t *body = json_copy(wanted), *session = NULL;
    json_object_set_new(body, "snapshot", json_string(snapshot));
    for (size_t i = 0; snapshot && i < ARRAY_SIZE(of_machine); i++)
        json_object_del(body, of_machine[i]);
    bool is_free = !json_object_get(body, "image") && !json_object_get(body, "snapshot");
    AUTO_JSON json_t *images = is_free ? client_list_all(client, "/v1/images", failure) : NULL;
    for (size_t i = 0; i < json_array_size(images); i++)
        if (equal(json_get_string(json_array_get(images, i), "name"), PREFERRED_IMAGE))
            json_object_set_new(body, "image", json_string(PREFERRED_IMAGE));
    if (client_call(client, &(struct api_call){"POST", "/v1/sessions", .json = body}, &session,
                    failure) < 0)
        return failure->error;
    id = copy_string(json_get_string(session, "id") ?: "");
    timeout_s = MAX((unsigned)json_get_number(session, "timeout_s", 1), 1);
    pthread_t thread;
    is_renewing = is_renewing || pthread_create(&thread, NULL, keep_alive, NULL) == 0;
    return 0;
}

char *lease_take(struct client *client, bool *ret_was_lost, struct failure *failure) {
    pthread_mutex_lock(&lock);
    *ret_was_lost = id && !is_borrowed && !is_live(client);
    if (*ret_was_lost) {
        free(id);
        id = NULL;
    }
    char *taken = id || create(client, NULL, failure) == 0 ? copy_string(id) : NULL;
    pthread_mutex_unlock(&lock);
    return taken;
}

int lease_restore(struct client *client, const char *snapshot, struct failure *failure) {
    pthread_mutex_lock(&lock);
    char *old = id;
    AUTO_FREE char *path = old ? session_path_of(old) : NULL;
    int result = create(client, snapshot, failure);
    if (result == 0 && old) {
        /* If this fails, it ends at its timeout. */
        client_call(client, &(struct api_call){"DELETE", path}, NULL, failure);
        free(old);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static json_t *allow_list_in(const json_t *settings) {
    return json_incref(json_object_get(json_object_get(settings, "network"), "allow"))
               ?: json_array();
}

json_t *lease_allow_list(struct client *client) {
    if (!is_borrowed && json_object_get(wanted, "network"))
        return allow_list_in(wanted);
    struct failure unused;
    AUTO_FREE char *path = is_borrowed ? session_path_of(id) : NULL;
    AUTO_JSON json_t *session = NULL;
    if (is_borrowed)
        return client_call(client, &(struct api_call){"GET", path}, &session, &unused) < 0
                   ? NULL
                   : allow_list_in(session);
    AUTO_JSON json_t *tenants = client_list_all(client, "/v1/tenants", &unused);
    for (size_t i = 0; i < json_array_size(tenants); i++) {
        const json_t *tenant = json_array_get(tenants, i);
        if (json_array_size(tenants) == 1 ||
            strcasecmp(json_get_string(tenant, "name") ?: "",
                       json_get_string(wanted, "tenant") ?: "default") == 0)
            return allow_list_in(json_object_get(tenant, "defaults"));
    }
    return NULL;
}

int lease_end(struct client *client, struct failure *failure) {
    pthread_mutex_lock(&lock);
    AUTO_FREE char *path = id && !is_borrowed ? session_path_of(id) : NULL;
    int result = path ? client_call(client, &(struct api_call){"DELETE", path}, NULL, failure) : 0;
    if (path && result == 0) {
        free(id);
        id = NULL;
    }
    pthread_mutex_unlock(&lock);
    return result;
}
