#include "cli/mcp/tools.h"

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define PARAMETERS_MAX 5
#define PATH_HELP "In the sandbox. A relative path starts from /workspace."
#define LOCAL_HELP "On the user's machine, relative to the shared folder."
#define TIMEOUT \
    { "timeout_s", "Seconds until it is stopped; 120 by default.", .type = NUMBER }

enum type {
    STRING,
    NUMBER,
    BOOLEAN
};

static const char *const type_names[] = {"string", "number", "boolean"};

struct parameter {
    const char *name, *help;
    bool is_required;
    enum type type;
    const char *choices; /* separated by spaces */
};

struct tool {
    const char *name, *help;
    tool_action *act;
    struct parameter parameters[PARAMETERS_MAX];
    bool only_reads, needs_folder, needs_own_session, makes_handle;
    bool replaces_session; /* and so needs none */
};

static int preview(struct tool_call *call, struct failure *failure) {
    AUTO_FREE char *session = session_path_of(call->session_id),
                   *path = format_string("%s/previews", session);
    AUTO_JSON json_t *made = NULL;
    if (client_call(&call->client, &(struct api_call){"POST", path, .json = call->arguments}, &made,
                    failure) < 0)
        return failure->error;
    answer_say(&call->answer, "%s", json_get_string(made, "url") ?: "");
    return 0;
}

static int reset_sandbox(struct tool_call *call, struct failure *failure) {
    answer_say(&call->answer, "The next call gets a fresh sandbox.");
    return lease_end(call->lease, &call->client, failure);
}

static int create_sandbox(struct tool_call *call, struct failure *failure) {
    answer_say(&call->answer, "%s", call->lease->handle);
    return 0;
}

static const struct parameter handle = {"sandbox", "What create_sandbox has returned.", true};

static const struct tool tools[] = {
    {"create_sandbox",
     "Start a Linux sandbox. Returns its name, which every other tool takes as \"sandbox\". Use "
     "one "
     "for the whole conversation.",
     create_sandbox, .makes_handle = true},
    {"run_code",
     "Run code in a live interpreter in the sandbox. Variables stay for the next call. Returns the "
     "output, the value of the last expression, and charts as images.",
     tool_run_code,
     {{"code", "The source.", true},
      {"language", "python by default. The sandbox's image must have it.",
       .choices = "python javascript typescript java r bash"},
      TIMEOUT}},
    {"run_command",
     "Run a bash command in the sandbox, in /workspace. Returns its output, and its exit code if "
     "that is not zero. What it starts with & goes on.",
     tool_run_command,
     {{"command", "The command line.", true}, {"stdin", "Text for its standard input."}, TIMEOUT}},
    {"write_file",
     "Make or replace a file in the sandbox, and any folders above it.",
     tool_write_file,
     {{"path", PATH_HELP, true},
      {"content", "All of the file.", true},
      {"encoding", "Of the content; text by default.", .choices = "text base64"}}},
    {"edit_file",
     "Replace a piece of text in a file of the sandbox. The file changes only if all goes well.",
     tool_edit_file,
     {{"path", PATH_HELP, true},
      {"old_text", "Exactly as it stands in the file, and enough of it to be in one place alone.",
       true},
      {"new_text", "What takes its place.", true},
      {"replace_all", "Replace it in every place.", .type = BOOLEAN}}},
    {"read_file",
     "Read a text file from the sandbox, a part at a time; or show a PNG, JPEG, GIF or WebP image.",
     tool_read_file,
     {
         {"path", PATH_HELP, true},
         {"line", "The line to begin at, from 1. Each line then comes after its number and a tab.",
          .type = NUMBER},
         {"lines", "How many lines.", .type = NUMBER},
         {"offset", "In place of lines: the byte to begin at.", .type = NUMBER},
     },
     .only_reads = true},
    {"list_files",
     "List a folder of the sandbox.",
     tool_list_files,
     {{"path", PATH_HELP}},
     .only_reads = true},
    {"upload_file",
     "Copy a file or a folder of any size from the user's shared folder into the sandbox.",
     tool_upload_file,
     {{"local_path", LOCAL_HELP, true}, {"path", PATH_HELP " By default, the same name there."}},
     .needs_folder = true},
    {"download_file",
     "Copy a file or a folder from the sandbox into the user's shared folder, under a new name. A "
     "folder's links and hidden files are left out.",
     tool_download_file,
     {{"path", PATH_HELP, true}, {"local_path", LOCAL_HELP " By default, the same name there."}},
     .needs_folder = true},
    {"preview_port",
     "Get a private URL at which the user's browser reaches a web server in the sandbox. Start the "
     "server first, with run_command and &. Give the user the whole URL.",
     preview,
     {{"port", "On which the server listens, at localhost.", true, NUMBER}}},
    {"take_snapshot",
     "Save the whole sandbox, with its files, variables and processes, to come back to later.",
     tool_take_snapshot,
     {{"name", "Yours to choose. It replaces an earlier snapshot of that name.", true}},
     .needs_own_session = true},
    {"restore_snapshot",
     "Put the sandbox back as it was at a snapshot. All that has happened in it since is lost.",
     tool_restore_snapshot,
     {{"name", "As it was given to take_snapshot.", true}},
     .needs_own_session = true,
     .replaces_session = true},
    {"reset_sandbox",
     "Throw the sandbox away, with its files and variables. The next call gets a fresh one.",
     reset_sandbox, .needs_own_session = true, .replaces_session = true},
};

static bool is_offered(const struct tool *tool, const struct tool_call *call) {
    return (call->folder >= 0 || !tool->needs_folder) &&
           !(tool->needs_own_session && call->lease->borrowed) &&
           (call->lease->is_per_call || !tool->makes_handle);
}

static bool takes_handle(const struct tool *tool, const struct tool_call *call) {
    return call->lease->is_per_call && !tool->makes_handle;
}

static json_t *choices_of(const struct parameter *parameter) {
    json_t *words = parameter->choices ? json_array() : NULL;
    for (const char *word = parameter->choices; word && *word; word += strspn(word, " ")) {
        json_array_append_new(words, json_stringn(word, strcspn(word, " ")));
        word += strcspn(word, " ");
    }
    return words;
}

static void add_parameter(const struct parameter *parameter, json_t *properties, json_t *required) {
    json_object_set_new(properties, parameter->name,
                        json_pack("{s:s, s:s, s:o*}", "type", type_names[parameter->type],
                                  "description", parameter->help, "enum", choices_of(parameter)));
    if (parameter->is_required)
        json_array_append_new(required, json_string(parameter->name));
}

static json_t *describe(const struct tool *tool, const struct tool_call *call) {
    json_t *properties = json_object(), *required = json_array();
    if (takes_handle(tool, call))
        add_parameter(&handle, properties, required);
    for (const struct parameter *each = tool->parameters; each->name; each++)
        add_parameter(each, properties, required);
    return json_pack("{s:s, s:s, s:{s:s, s:o, s:o, s:b}, s:{s:b}}", "name", tool->name,
                     "description", tool->help, "inputSchema", "type", "object", "properties",
                     properties, "required", required, "additionalProperties", false, "annotations",
                     "readOnlyHint", tool->only_reads);
}

json_t *tools_describe(const struct tool_call *call) {
    json_t *list = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
        if (is_offered(&tools[i], call))
            json_array_append_new(list, describe(&tools[i], call));
    return list;
}

static const struct tool *find(const char *name) {
    for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
        if (equal(name, tools[i].name))
            return &tools[i];
    return NULL;
}

bool tool_exists(const char *name, const struct tool_call *call) {
    return find(name) && is_offered(find(name), call);
}

static int check_argument(const struct parameter *parameter, const json_t *value,
                          struct failure *failure) {
    AUTO_JSON json_t *choices = choices_of(parameter);
    if (!value || json_is_null(value))
        return parameter->is_required ? fail(failure, -EINVAL, "\"%s\" is missing", parameter->name)
                                      : 0;
    const bool fits[] = {json_is_string(value),
                         json_is_number(value) && json_number_value(value) >= 0,
                         json_is_boolean(value)};
    if (!fits[parameter->type])
        return fail(failure, -EINVAL, "\"%s\" must be a %s%s", parameter->name,
                    type_names[parameter->type],
                    parameter->type == NUMBER ? ", not below zero" : "");
    if (strstr(parameter->name, "path") &&
        strlen(json_string_value(value)) != json_string_length(value))
        return fail(failure, -EINVAL, "\"%s\" may not hold a NUL character", parameter->name);
    return choices && !json_lists(choices, json_string_value(value))
               ? fail(failure, -EINVAL, "\"%s\" must be one of: %s", parameter->name,
                      parameter->choices)
               : 0;
}

static int check_arguments(const struct tool *tool, const json_t *arguments,
                           struct failure *failure) {
    AUTO_JSON json_t *unknown = json_deep_copy(arguments);
    for (const struct parameter *each = tool->parameters; each->name; each++) {
        if (check_argument(each, json_object_get(arguments, each->name), failure) < 0)
            return failure->error;
        json_object_del(unknown, each->name);
    }
    return json_object_size(unknown) > 0
               ? fail(failure, -EINVAL, "%s takes no \"%.80s\"", tool->name,
                      json_object_iter_key(json_object_iter(unknown)))
               : 0;
}

/* It is no argument of the tool's own. */
static int take_handle(const struct tool *tool, struct tool_call *call, struct failure *failure) {
    AUTO_JSON json_t *given = json_incref(json_object_get(call->arguments, handle.name));
    if (!call->lease->is_per_call)
        return 0;
    json_object_del(call->arguments, handle.name);
    return tool->makes_handle ? lease_find(call->lease, &call->client, NULL, failure)
                              : check_argument(&handle, given, failure) ?: lease_find(call->lease, &call->client, json_string_value(given), failure);
}

static int act(const struct tool *tool, struct tool_call *call, struct failure *failure) {
    if (tool->replaces_session)
        return tool->act(call, failure);
    bool was_lost;
    AUTO_FREE char *id = lease_take(call->lease, &call->client, &was_lost, failure);
    if (was_lost && !tool->makes_handle)
        answer_say(&call->answer,
                   "[the sandbox had ended; this is a fresh one, without its files and variables]");
    call->session_id = id;
    return id ? tool->act(call, failure) : failure->error;
}

int tool_open_client(const struct tool_call *call, struct client *client, struct failure *failure) {
    return client_open_with(client, call->token ?: getenv("MAYFLY_TOKEN"), failure);
}

void tool_run(const char *name, struct tool_call *call) {
    struct failure failure;
    const struct tool *tool = find(name);
    if (tool_open_client(call, &call->client, &failure) < 0 ||
        take_handle(tool, call, &failure) < 0 ||
        check_arguments(tool, call->arguments, &failure) < 0 || act(tool, call, &failure) < 0) {
        answer_say(&call->answer, "%s", failure.text);
        call->answer.is_error = true;
    }
    client_close(&call->client);
}
