#include <math.h>

#include "core/http/server/auth.h"
#include "core/http/server/awake.h"
#include "core/http/server/exec_events.h"
#include "core/http/server/fields.h"
#include "core/http/server/problem.h"
#include "core/http/v1/exec_relay.h"
#include "core/http/v1/execs.h"
#include "core/http/v1/policy.h"
#include "core/http/v1/sessions.h"
#include "core/session/open_execs.h"
#include "core/session/signatures.h"
#include "lib/random.h"
#include "lib/text.h"
#include "lib/trace.h"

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
    {"artifacts", FIELD_BOOLEAN},
    {"pty", FIELD_OBJECT, .members = terminal_fields},
    {0},
};

static const char *find_language(const json_t *body) {
    static const char *const languages[] = {"python", "javascript", "typescript",
                                            "java",   "r",          "bash"};
    const char *name = json_get_string(body, "language") ?: "";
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
    if (has(body, "pty") && has(body, "code"))
        return "\"pty\" goes with \"command\" or \"argv\"";
    if (has(body, "language") && !find_language(body))
        return "\"language\" must be python, javascript, typescript, java, r or bash";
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
    json_t *operation = json_pack("{s:s, s:s, s:b, s:s*, s:I}", "op", "exec", "id", id, "pinned",
                                  has_key, "language", find_language(body), "timeout_ms",
                                  (json_int_t)ceil(json_get_number(body, "timeout_s", 0) * 1000));

    /* The last four are not among our own fields: only E2B's routes set them. */
    static const char *const copied[] = {
        "command",   "argv", "code",       "login",      "cwd",
        "user",      "env",  "stdin_open", "background", "max_output_bytes",
        "context",   "pty",  "artifacts",  "from_home",  "needs_context",
        "describes", "tag"};
    for (size_t i = 0; i < ARRAY_SIZE(copied); i++)
        json_object_set(operation, copied[i], json_object_get(body, copied[i]));
    if (has(body, "pty") && !has(body, "stdin_open"))
        json_object_set_new(operation, "stdin_open", json_true());
    return operation;
}

static void relay(struct request *request, struct key_claim *claim, json_t *operation) {
    struct relay_plan plan = {RELAY_EVENTS, operation,
                              json_get_integer(operation, "max_output_bytes"), claim};
    request->session->largest_output_limit =
        MAX(request->session->largest_output_limit, plan.output_limit);
    if (json_get_bool(request->body, "background"))
        plan.form = RELAY_ACCEPTED;
    else if (!request->route->dialect && request_accepts(request, "application/json") &&
             !request_accepts(request, "text/event-stream"))
        plan.form = RELAY_REPORT;

    bool is_first = equal(json_get_string(operation, "op"), "exec");
    struct agent_call *call = exec_relay(request, &plan);
    const json_t *input = json_object_get(request->body, "stdin");
    if (is_first) {
        agent_call_send(call, json_string_value(input), json_string_length(input));
        agent_call_send_end(call);
    }
    json_object_clear(request->body);
}

/* Of the command or the code; or of the arguments, with a NUL between each two. */
static json_t *describe_for_audit(const struct request *request) {
    const json_t *body = request->body, *argv = json_object_get(body, "argv");
    const char *form = argv ? "argv" : has(body, "command") ? "command" : "code";
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    for (size_t i = 0; i < MAX(json_array_size(argv), 1); i++) {
        const json_t *text = argv ? json_array_get(argv, i) : json_object_get(body, form);
        hasher_add(&hasher, json_string_value(text),
                   json_string_length(text) + (i + 1 < json_array_size(argv)));
    }
    return json_pack("{s:s, s:s, s:s, s:b, s:s}", "form", form, "command_sha256",
                     format_digest(hasher_end(&hasher)).text, "user",
                     json_get_string(body, "user")
                         ?: json_get_string(request->session->settings, "user"),
                     "background", json_get_bool(body, "background"), "request_id", request->id);
}

WAITS static int record_start(const struct request *request, const json_t *operation,
                              struct failure *failure) {
    const char *command = json_get_string(request->body, "command");
    const struct exec_opening opening = {
        json_get_string(operation, "id"),
        request->token->id,
        json_get_integer(operation, "timeout_ms") * MILLISECOND,
        command ? signature_in_command(command)
                : signature_in_arguments(json_object_get(request->body, "argv")),
        describe_for_audit(request),
    };
    return AWAIT(NULL, failure, open_execs_add, &request->session->open_execs, &opening);
}

/* Returns a problem, or NULL. Only the guest is sure to know a key: the database may have lost it
 * with the last daemon, and a session takes none with it to another host. A repeat is on record
 * already. It is sent no command, so a guest that lies here runs nothing. */
WAITS static json_t *prepare(struct request *request, bool has_key, json_t **operation) {
    struct session *session = request->session;
    json_t *first = *operation, *id = json_object_get(first, "id");
    struct failure failure;
    int found = has_key && session_is_live(session)
                    ? agent_ask_and_wait(
                          session->sandbox,
                          json_pack("{s:s, s:O, s:i}", "op", "attach", "id", id, "wait_ms", 0), 0,
                          NULL, &failure)
                    : -ENOENT;
    if (!session_is_live(session))
        return problem_session_ended(session);
    if (found < 0 && found != -ENOENT)
        return problem_from_call(request, &failure, NOT_BEGUN, "");
    if (found < 0 && record_start(request, first, &failure) < 0)
        return problem_from_host(&failure);
    if (found == 0) {
        *operation = json_pack("{s:s, s:O, s:O*}", "op", "attach", "id", id, "max_output_bytes",
                               json_object_get(first, "max_output_bytes"));
        json_decref(first);
    }
    /* A pause may have begun meanwhile. */
    json_t *problem = require_awake(request);
    if (problem)
        open_execs_unfollow(&session->open_execs, json_string_value(id));
    return problem;
}

WAITS static void start(struct request *request, struct key_claim *claim, json_t *first_result) {
    json_t *operation = make_operation(request, claim || first_result);
    json_t *problem = prepare(request, claim || first_result, &operation);
    if (!problem) {
        trace_stage("run");
        relay(request, claim, operation);
        return;
    }
    json_decref(operation);
    idempotency_release(claim);
    reply_problem(request, problem);
}

/* Leaves the effective values in the body. */
static json_t *apply_policy(const struct tenant *tenant, json_t *body, double usual_timeout_s,
                            double usual_output_bytes) {
    const struct bounded timeout = {"timeout_s", "timeout_s", usual_timeout_s,
                                    .tenant_most =
                                        json_object_get(tenant->policy, "max_exec_timeout_s")};
    const struct bounded output = {"max_output_bytes", "max_output_bytes", usual_output_bytes,
                                   .tenant_most =
                                       json_object_get(tenant->policy, "max_output_bytes")};
    return policy_apply(tenant, &timeout, body, body) ?: policy_apply(tenant, &output, body, body);
}

void start_exec_with(struct request *request, double usual_timeout_s, double usual_output_bytes) {
    const char *flaw = find_flaw(request->body);
    json_t *problem =
        flaw ? problem_new(INVALID_REQUEST, "%s", flaw)
             : apply_policy(request->tenant, request->body, usual_timeout_s, usual_output_bytes);
    if (!problem && request->session->open_execs.count >= OPEN_EXECS_MAX)
        problem = problem_new(RATE_LIMITED, "this session has %d execs running", OPEN_EXECS_MAX);
    if (problem)
        reply_problem(request, problem);
    else if (spend_audit(request))
        key_take(request, start);
}

void start_exec(struct request *request) {
    start_exec_with(request, json_get_bool(request->body, "background") ? 0 : TIMEOUT_DEFAULT_S,
                    OUTPUT_BYTES_DEFAULT);
}
