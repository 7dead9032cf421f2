/* take_snapshot and restore_snapshot. A model gets only those that it has taken itself, since the
 * tenant's others may hold anything. Over HTTP, their names say whose they are. */
#include <pthread.h>

#include "cli/mcp/tools.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"

#define SNAPSHOTS_MAX 20
/* For a server that is killed, and so cannot delete them. */
#define TTL_S 86400

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *ids; /* by the model's names for them */

static void delete_snapshot(struct client *client, const json_t *id) {
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "/v1/snapshots/");
    append_escaped(&path, json_string_value(id) ?: "-");
    client_call(client, &(struct api_call){"DELETE", path.data}, NULL, &(struct failure){0});
}

static char *stored_name(const struct tool_call *call, const char *name) {
    return format_string("mcp-%s-%s", call->lease->handle, name);
}

/* `name` may be NULL. */
static int ask_for_snapshot(struct tool_call *call, const char *name, json_t **ret_made,
                            struct failure *failure) {
    AUTO_FREE char *session = session_path_of(call->session_id),
                   *path = format_string("%s/snapshot", session);
    AUTO_JSON json_t *body =
        json_pack("{s:s, s:i, s:s*}", "kind", "full", "ttl_s", TTL_S, "name", name);
    if (client_call(&call->client,
                    &(struct api_call){"POST", path, .json = body, .negotiable = " ttl_s "},
                    ret_made, failure) < 0)
        return failure->error;
    answer_say(&call->answer, "Took the snapshot \"%s\".", tool_argument(call, "name"));
    return 0;
}

static int take(struct tool_call *call, const char *name, struct failure *failure) {
    ids = ids ?: json_object();
    if (json_object_size(ids) == SNAPSHOTS_MAX && !json_object_get(ids, name))
        return fail(failure, -EDQUOT, "there are %d snapshots; use the name of one to replace it",
                    SNAPSHOTS_MAX);
    AUTO_JSON json_t *made = NULL;
    if (ask_for_snapshot(call, NULL, &made, failure) < 0)
        return failure->error;
    if (json_object_get(ids, name))
        delete_snapshot(&call->client, json_object_get(ids, name));
    json_object_set_new(ids, name, json_string(json_get_string(made, "id")));
    return 0;
}

int tool_take_snapshot(struct tool_call *call, struct failure *failure) {
    AUTO_FREE char *name = stored_name(call, tool_argument(call, "name"));
    if (call->lease->is_per_call)
        return ask_for_snapshot(call, name, NULL, failure);
    pthread_mutex_lock(&lock);
    int result = take(call, tool_argument(call, "name"), failure);
    pthread_mutex_unlock(&lock);
    return result;
}

static int restore(struct tool_call *call, const char *name, struct failure *failure) {
    if (json_get_string(ids, name))
        return lease_restore(call->lease, &call->client, json_get_string(ids, name), failure);
    AUTO_BUFFER struct buffer known = {0};
    const char *other;
    json_t *id;
    json_object_foreach (ids, other, id)
        buffer_printf(&known, "%s\"%s\"", known.size ? ", " : "", other);
    return fail(failure, -ENOENT, "there is no snapshot \"%.80s\"; you have %s", name,
                known.data ?: "none");
}

int tool_restore_snapshot(struct tool_call *call, struct failure *failure) {
    AUTO_FREE char *name = stored_name(call, tool_argument(call, "name"));
    int result;
    if (call->lease->is_per_call) {
        result = lease_restore(call->lease, &call->client, name, failure);
    } else {
        pthread_mutex_lock(&lock);
        result = restore(call, tool_argument(call, "name"), failure);
        pthread_mutex_unlock(&lock);
    }
    if (result == 0)
        answer_say(&call->answer, "The sandbox is as it was at that snapshot.");
    return result;
}

void tools_delete_snapshots(struct client *client) {
    const char *name;
    json_t *id;
    pthread_mutex_lock(&lock);
    json_object_foreach (ids, name, id)
        delete_snapshot(client, id);
    json_object_clear(ids);
    pthread_mutex_unlock(&lock);
}
