#include "cli/ids.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

/* Of the random part, which follows a host's name or "snap_". A slip must not name the only one. */
#define PREFIX_CHARS_MIN 3
#define WHOLE_CHARS_MIN 16

static const char *random_part(const char *id) {
    const char *mark = strrchr(id, '-') ?: strrchr(id, '_');
    return mark ? mark + 1 : id;
}

char *id_complete(struct client *client, const char *list, const char *member, const char *given,
                  struct failure *failure) {
    size_t size = strlen(random_part(given));
    if (size < PREFIX_CHARS_MIN || size >= WHOLE_CHARS_MIN)
        return copy_string(given);
    AUTO_FREE char *start = lower_case(copy_string(given));
    AUTO_JSON json_t *items = client_list_all(client, list, failure);
    const char *found = NULL;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *id = json_get_string(json_array_get(items, i), member) ?: "";
        if (!after_prefix(id, start) && !after_prefix(random_part(id), start))
            continue;
        if (found) {
            fail(failure, -EINVAL, "several ids begin with %s, such as %s and %s; give more of it",
                 given, found, id);
            return NULL;
        }
        found = id;
    }
    return items ? copy_string(found ?: given) : NULL;
}

char *session_id_complete(struct client *client, const char *given, struct failure *failure) {
    return id_complete(client, "/v1/sessions", "id", given, failure);
}

/* What they replace lasts as long as the program does. */
int ids_complete(const struct verb *verb, struct invocation *invocation, struct failure *failure) {
    static const char *const lists[][2] = {{"SESSION", "/v1/sessions"},
                                           {"SNAPSHOT", "/v1/snapshots"}};
    struct client *client = &invocation->client;
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        const char *rest = after_prefix(verb->synopsis + (*verb->synopsis == '['), lists[i][0]);
        for (char **id = invocation->arguments; rest && *id; id++) {
            if (!(*id = id_complete(client, lists[i][1], "id", *id, failure)))
                return failure->error;
            rest = after_prefix(rest, "...") ? rest : NULL;
        }
    }
    if (!option_of(invocation, "session"))
        return 0;
    AUTO_FREE char *id = session_id_complete(client, option_of(invocation, "session"), failure);
    json_array_append_new(json_object_get(invocation->options, "session"), json_string(id));
    return id ? 0 : failure->error;
}
