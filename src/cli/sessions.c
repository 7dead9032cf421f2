#include "cli/sessions.h"

#include "cli/calls.h"
#include "cli/commands.h"
#include "cli/table.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/log.h"
#include "lib/text.h"

#define SESSION "/v1/sessions/*"

const struct flag session_flags[] = {
    {"image", "IMAGE", "python, unless the daemon has another default."},
    {"size", "NAME", "tiny, small, medium or large."},
    {"cpus", "NUMBER", "In place of the size's."},
    {"memory", "SIZE", "In place of the size's, such as 1536m or 16g.", 'm'},
    {"snapshot", "SNAPSHOT", "Start from that snapshot: its id, or its name."},
    {"tenant", "TENANT", "For a token that has several."},
    {"label", "NAME=VALUE", "To find it by; may be repeated.", 'l'},
    {"allow", "HOST", "A host that it may reach, or a preset such as @pypi; may be repeated."},
    {"secret", "NAME", "One of the tenant's secrets; may be repeated."},
    {"volume", "NAME=PATH[:rw|:private]",
     "One of the tenant's volumes, read-only unless it says; may be repeated.", 'v'},
    {0},
};

static json_t *members_if_any(json_t *object) {
    return json_object_size(object) > 0 ? object : NULL;
}

static json_t *attachment_of(const char *name, const char *path) {
    const char *suffix = strrchr(path, ':');
    const char *access = equal(suffix, ":rw")        ? "writable"
                         : equal(suffix, ":private") ? "private"
                                                     : NULL;
    size_t size = access || equal(suffix, ":ro") ? (size_t)(suffix - path) : strlen(path);
    json_t *attachment = json_pack("{s:s, s:s%}", "name", name, "path", path, size);
    json_object_set_new(attachment, access, json_true());
    return attachment;
}

json_t *session_from_options(const struct invocation *invocation, struct failure *failure) {
    AUTO_JSON json_t *labels = option_pairs(invocation, "label", failure);
    AUTO_JSON json_t *mounts = option_pairs(invocation, "volume", failure);
    uint64_t cpus = 0, memory = 0;
    if (!labels || !mounts || option_number(invocation, "cpus", &cpus, failure) < 0 ||
        option_mebibytes(invocation, "memory", &memory, failure) < 0)
        return NULL;
    json_t *allow = json_object_get(invocation->options, "allow"), *path;
    const json_t *names = json_object_get(invocation->options, "secret");
    AUTO_JSON json_t *secrets = json_object(), *volumes = json_array();
    for (size_t i = 0; i < json_array_size(names); i++)
        json_object_set_new(secrets, json_string_value(json_array_get(names, i)), json_object());
    const char *name;
    json_object_foreach (mounts, name, path)
        json_array_append_new(volumes, attachment_of(name, json_string_value(path)));
    return json_pack("{s:s*, s:s*, s:s*, s:s*, s:s*, s:O*, s:O*, s:O*, s:o*, s:o*, s:o*}", "image",
                     option_of(invocation, "image"), "size", option_of(invocation, "size"),
                     "snapshot", option_of(invocation, "snapshot"), "tenant",
                     option_of(invocation, "tenant"), "user", option_of(invocation, "user"),
                     "labels", members_if_any(labels), "secrets", members_if_any(secrets),
                     "volumes", json_array_size(volumes) ? volumes : NULL, "network",
                     allow ? json_pack("{s:O}", "allow", allow) : NULL, "cpus",
                     cpus ? json_integer((json_int_t)cpus) : NULL, "memory_mib",
                     memory ? json_integer((json_int_t)memory) : NULL);
}

/* For people and for $(...), the id alone. */
/* A field whose name ends in _s takes a time. */
static int set_number(const struct invocation *invocation, const char *option, json_t *body,
                      const char *field, struct failure *failure) {
    uint64_t number = 0;
    int result = (equal(strrchr(field, '_'), "_s") ? option_seconds : option_number)(
        invocation, option, &number, failure);
    if (number && result == 0)
        json_object_set_new(body, field, json_integer((json_int_t)number));
    return result;
}

static int create(struct invocation *invocation, struct failure *failure) {
    AUTO_JSON json_t *body = session_from_options(invocation, failure), *session = NULL;
    AUTO_JSON json_t *variables = option_pairs(invocation, "env", failure);
    if (!body || !variables || set_number(invocation, "timeout", body, "timeout_s", failure) < 0 ||
        set_number(invocation, "idle-timeout", body, "idle_timeout_s", failure) < 0)
        return failure->error;
    json_object_update_new(body, json_pack("{s:O, s:s*, s:s*}", "env", variables, "cwd",
                                           option_of(invocation, "cwd"), "on_timeout",
                                           option_of(invocation, "on-timeout")));
    if (client_call(&invocation->client, &(struct api_call){"POST", "/v1/sessions", .json = body},
                    &session, failure) < 0)
        return failure->error;
    print_made(invocation, session, "id");
    return 0;
}

static int print_id(void *unused, json_t *item, struct failure *failure) {
    puts(json_get_string(item, "id") ?: "");
    return 0;
}

int list_sessions(struct invocation *invocation, struct failure *failure) {
    if (invocation->arguments[0])
        return call_and_print(invocation, "GET", SESSION, NULL, failure);
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "/v1/sessions");
    options_to_query(invocation, "state tenant label", &path);
    return option_of(invocation, "quiet")
               ? client_list(&invocation->client, path.data, print_id, NULL, failure)
               : list_and_print(invocation, path.data,
                                "id state tenant image size expires_at labels", failure);
}

/* One that fails does not keep the others from their turn. A list that `ls` gave may be empty. */
static int call_each(struct invocation *invocation, struct api_call call) {
    int status = EXIT_SUCCESS;
    if (!*invocation->arguments && isatty(STDERR_FILENO))
        log_warning("none was named, so nothing was done");
    for (; *invocation->arguments; invocation->arguments++) {
        struct failure failure;
        AUTO_JSON json_t *reply = NULL;
        if (call_with_arguments(invocation, call, &reply, &failure) < 0) {
            log_error("%s: %s", *invocation->arguments, failure.text);
            status = EXIT_MAYFLY_FAILED;
        } else if (reply && invocation->wants_json) {
            print_json(reply, true);
        }
    }
    return status;
}

static int remove_sessions(struct invocation *invocation, struct failure *failure) {
    if (!option_of(invocation, "label"))
        return option_of(invocation, "tenant")
                   ? fail(failure, -EINVAL, "--tenant goes with --label")
                   : call_each(invocation, (struct api_call){"DELETE", SESSION});
    if (*invocation->arguments)
        return fail(failure, -EINVAL, "name sessions or give --label, not both");
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "/v1/sessions");
    options_to_query(invocation, "tenant label", &path);
    AUTO_JSON json_t *found = client_list_all(&invocation->client, path.data, failure);
    AUTO_FREE char **ids = allocate((json_array_size(found) + 1) * sizeof *ids);
    for (size_t i = 0; i < json_array_size(found); i++)
        ids[i] = (char *)json_get_string(json_array_get(found, i), "id");
    invocation->arguments = ids;
    return found ? call_each(invocation, (struct api_call){"DELETE", SESSION}) : failure->error;
}

static int extend(struct invocation *invocation, struct failure *failure) {
    uint64_t seconds;
    if (!parse_duration(invocation->arguments[1], &seconds))
        return fail(failure, -EINVAL, "TIME is " DURATION_FORM);
    AUTO_JSON json_t *body = json_pack("{s:I}", "timeout_s", (json_int_t)seconds), *session = NULL;
    if (call_with_arguments(invocation, (struct api_call){"PATCH", SESSION, .json = body}, &session,
                            failure) < 0)
        return failure->error;
    print_made(invocation, session, "expires_at");
    return 0;
}

static int pause_sessions(struct invocation *invocation, struct failure *failure) {
    AUTO_JSON json_t *body = json_pack("{s:b}", "store", option_of(invocation, "store") != NULL);
    return call_each(invocation, (struct api_call){"POST", SESSION "/pause", .json = body});
}

static int resume_sessions(struct invocation *invocation, struct failure *failure) {
    return call_each(invocation, (struct api_call){"POST", SESSION "/resume"});
}

static int fork_session(struct invocation *invocation, struct failure *failure) {
    AUTO_JSON json_t *labels = option_pairs(invocation, "label", failure), *reply = NULL;
    AUTO_JSON json_t *body = json_pack("{s:O*}", "labels", members_if_any(labels));
    if (!labels || set_number(invocation, "count", body, "count", failure) < 0 ||
        set_number(invocation, "timeout", body, "timeout_s", failure) < 0 ||
        call_with_arguments(invocation, (struct api_call){"POST", SESSION "/fork", .json = body},
                            &reply, failure) < 0)
        return failure->error;
    const json_t *children = json_object_get(reply, "items");
    for (size_t i = 0; i < json_array_size(children); i++)
        print_made(invocation, json_array_get(children, i), "id");
    return 0;
}

static int take_snapshot(struct invocation *invocation, struct failure *failure) {
    AUTO_JSON json_t *snapshot = NULL;
    AUTO_JSON json_t *body =
        json_pack("{s:s, s:s*}", "kind", option_of(invocation, "full") ? "full" : "workspace",
                  "name", option_of(invocation, "name"));
    if (set_number(invocation, "ttl", body, "ttl_s", failure) < 0 ||
        call_with_arguments(invocation,
                            (struct api_call){"POST", SESSION "/snapshot", .json = body}, &snapshot,
                            failure) < 0)
        return failure->error;
    print_made(invocation, snapshot, "id");
    return 0;
}

static int list_snapshots(struct invocation *invocation, struct failure *failure) {
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "/v1/snapshots");
    options_to_query(invocation, "tenant session name", &path);
    return list_and_print(invocation, path.data, "id name kind tenant image bytes expires_at",
                          failure);
}

static int show_snapshot(struct invocation *invocation, struct failure *failure) {
    return call_and_print(invocation, "GET", "/v1/snapshots/*", NULL, failure);
}

static int delete_snapshots(struct invocation *invocation, struct failure *failure) {
    return call_each(invocation, (struct api_call){"DELETE", "/v1/snapshots/*"});
}

static const struct flag create_flags[] = {
    {"user", "NAME", "Whom its commands run as: user, or root.", 'u'},
    {"env", "NAME=VALUE", "For all its commands; may be repeated.", 'e'},
    {"cwd", "PATH", "Where they start; /workspace.", 'w'},
    {"timeout", "TIME", "How long it lives, such as 90s, 5m or 2h; 10m."},
    {"idle-timeout", "TIME", "How long it may be idle."},
    {"on-timeout", "ACTION", "terminate, the default, or pause."},
    {0},
};

static const struct flag list_flags[] = {
    {"state", "STATE", "Such as running, paused or terminated. By default, all that live."},
    {"tenant", "TENANT", "Of that tenant."},
    {"label", "NAME=VALUE", "With that label; may be repeated.", 'l'},
    {"quiet", NULL, "Print the ids alone.", 'q'},
    {0},
};

static const struct flag remove_flags[] = {
    {"label", "NAME=VALUE", "All that have this label; may be repeated.", 'l'},
    {"tenant", "TENANT", "With --label: only that tenant's."},
    {"force", NULL, "Changes nothing: a session is always ended at once.", 'f'},
    {0},
};

static const struct flag pause_flags[] = {
    {"store", NULL, "Wait until it is in the store, and takes no memory."}, {0}};

static const struct flag fork_flags[] = {
    {"count", "NUMBER", "How many; 1.", 'n'},
    {"timeout", "TIME", "How long they live; as their parent."},
    {"label", "NAME=VALUE", "In place of their parent's; may be repeated.", 'l'},
    {0},
};

static const struct flag snapshot_flags[] = {
    {"full", NULL, "Keep memory and processes too."},
    {"name", "NAME", "To find it by."},
    {"ttl", "TIME", "How long it is kept; a week."},
    {0},
};

static const struct flag snapshot_list_flags[] = {
    {"tenant", "TENANT", "Of that tenant."},
    {"session", "SESSION", "Of that session."},
    {"name", "NAME", "With that name."},
    {0},
};

const struct verb session_verbs[] = {
    {"create",
     NULL,
     "",
     "Make a session, and print its id.",
     "id=$(mayfly create --image python-ds --timeout 1h --label job=report)",
     0,
     0,
     create,
     {session_flags, create_flags}},
    {"ls",
     NULL,
     "[SESSION]",
     "List sessions, or show one in full.",
     "mayfly ls --label job=report",
     0,
     1,
     list_sessions,
     {list_flags}},
    {"extend", NULL, "SESSION TIME",
     "Let a session live for that long from now, and print when it will end.",
     "mayfly extend $id 30m", 2, 2, extend},
    {"rm",
     NULL,
     "[SESSION...]",
     "End sessions.",
     "mayfly rm $id\nmayfly rm --label job=report",
     0,
     ANY_NUMBER,
     remove_sessions,
     {remove_flags}},
    {"pause",
     NULL,
     "SESSION...",
     "Stop sessions, with all that they hold, until they are used again.",
     "mayfly pause $id",
     0,
     ANY_NUMBER,
     pause_sessions,
     {pause_flags}},
    {"resume", NULL, "SESSION...", "Let paused sessions go on.", "mayfly resume $id", 0, ANY_NUMBER,
     resume_sessions},
    {"fork",
     NULL,
     "SESSION",
     "Copy a running session, and print the copies' ids.",
     "mayfly fork --count 3 $id",
     1,
     1,
     fork_session,
     {fork_flags}},
    {0},
};

const struct verb snapshot_verbs[] = {
    {"snapshot",
     "create",
     "SESSION",
     "Keep a session's files, and print the snapshot's id. The word create is optional.",
     "mayfly create --snapshot $(mayfly snapshot $id)",
     1,
     1,
     take_snapshot,
     {snapshot_flags}},
    {"snapshot",
     "list",
     "",
     "List the snapshots.",
     "mayfly snapshot list --session $id",
     0,
     0,
     list_snapshots,
     {snapshot_list_flags}},
    {"snapshot", "show", "SNAPSHOT", "Show one in full.", "mayfly snapshot show $snapshot", 1, 1,
     show_snapshot},
    {"snapshot", "delete", "SNAPSHOT...", "Delete them. Sessions that came from them go on.",
     "mayfly snapshot delete $snapshot", 0, ANY_NUMBER, delete_snapshots},
    {0},
};
