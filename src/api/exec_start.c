#include <math.h>

#include "api/exec_events.h"
#include "api/exec_relay.h"
#include "api/execs.h"
#include "api/problem.h"
#include "api/sessions.h"
#include "base/text.h"

#define SOURCE_BYTES_MAX (4 * MIB)
#define ARGV_BYTES_MAX MIB
#define NAME_BYTES_MAX 255
#define TIMEOUT_DEFAULT_S 120

const struct field exec_fields[] = {
    {"command", FIELD_STRING, 0, SOURCE_BYTES_MAX},
    {"argv", FIELD_LIST, 1, ARGV_BYTES_MAX},
    {"code", FIELD_STRING, 0, SOURCE_BYTES_MAX},
    {"language", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"context", FIELD_STRING, 1, NAME_BYTES_MAX},
    {"login", FIELD_BOOLEAN},
    {"cwd", FIELD_STRING, 1, PATH_BYTES_MAX},
    {"user", FIELD_STRING, 1, USER_BYTES_MAX},
    {"env", FIELD_MAP, 0, ENV_BYTES_MAX},
    {"timeout_s", FIELD_SECONDS, 0, SECONDS_MAX},
    {"stdin", FIELD_TEXT, 0, EXEC_BODY_MAX},
    {"stdin_open", FIELD_BOOLEAN},
    {"max_output_bytes", FIELD_INTEGER, 0, OUTPUT_BYTES_MAX},
    {"background", FIELD_BOOLEAN},
    {"artifacts", FIELD_BOOLEAN, .is_unsupported = true},
    {"pty", FIELD_OBJECT, .is_unsupported = true},
    {0},
};

static const char *find_language(const json_t *body) {
    static const char *const languages[] = {"python", "javascript", "r", "bash"};
    const char *name = json_get_string(body, "language") ?: languages[0];
    for (size_t i = 0; i < ARRAY_SIZE(languages); i++)
        if (strcasecmp(name, languages[i]) == 0)
            return languages[i];
    return NULL;
}

static bool has(const json_t *body, const char *name) {
    return json_object_get(body, name) != NULL;
}

/* Returns what is wrong with the fields taken together, or NULL. */
static const char *find_flaw(const json_t *body) {
    if (has(body, "command") + has(body, "argv") + has(body, "code") != 1)
        return "give exactly one of \"command\", \"argv\" and \"code\"";
    if ((has(body, "language") || has(body, "context")) && !has(body, "code"))
        return "\"language\" and \"context\" go with \"code\"";
    if (json_get_bool(body, "login") && !has(body, "command"))
        return "\"login\" goes with \"command\"";
    if (!find_language(body))
        return "\"language\" must be python, javascript, r or bash";
    if (has(body, "timeout_s") && json_number_value(json_object_get(body, "timeout_s")) == 0)
        return "\"timeout_s\" must be above zero";
    return NULL;
}

static json_t *make_operation(const struct request *request, bool has_key) {
    /* With a key, a repeat gets the same id, and the agent attaches it to the first. */
    char id[EXEC_ID_CAPACITY];
    if (has_key)
        format_id(id, sizeof id, key_fingerprint(request).bytes);
    else
        random_id(id, sizeof id);

    json_t *body = request->body;
    double timeout = json_number_value(json_object_get(body, "timeout_s"));
    if (timeout == 0 && !json_get_bool(body, "background"))
        timeout = TIMEOUT_DEFAULT_S;
    json_t *operation =
        json_pack("{s:s, s:s, s:b, s:s, s:I, s:I}", "op", "exec", "id", id, "pinned", has_key,
                  "language", find_language(body), "timeout_ms", (json_int_t)ceil(timeout * 1000),
                  "max_output_bytes", (json_int_t)OUTPUT_BYTES_DEFAULT);

    static const char *const copied[] = {
        "command", "argv", "code",       "login",      "cwd",
        "user",    "env",  "stdin_open", "background", "max_output_bytes"};
    for (size_t i = 0; i < ARRAY_SIZE(copied); i++)
        json_object_set(operation, copied[i], json_object_get(body, copied[i]));
    return operation;
}

static void start(struct request *request, struct key_claim *claim, json_t *first_result) {
    /* It may have ended while the request waited for its key. */
    if (!session_is_live(request->session)) {
        if (claim)
            idempotency_release(claim);
        reply_problem(request, problem_session_ended(request->session));
        return;
    }

    struct relay_plan plan = {RELAY_EVENTS, make_operation(request, claim || first_result),
                              .claim = claim};
    plan.output_limit = json_get_integer(plan.operation, "max_output_bytes");
    request->session->largest_output_limit =
        MAX(request->session->largest_output_limit, plan.output_limit);
    if (json_get_bool(request->body, "background"))
        plan.form = RELAY_ACCEPTED;
    else if (request_accepts(request, "application/json") &&
             !request_accepts(request, "text/event-stream"))
        plan.form = RELAY_REPORT;

    struct agent_call *call = exec_relay(request, &plan);
    const json_t *input = json_object_get(request->body, "stdin");
    agent_call_send(call, json_string_value(input), json_string_length(input));
    agent_call_send_end(call);
    json_object_clear(request->body);
}

void start_exec(struct request *request) {
    const char *flaw = find_flaw(request->body);
    if (flaw)
        refuse(request, INVALID_REQUEST, "%s", flaw);
    else
        key_take(request, start);
}
