#include "core/http/v1/execs.h"

#include <signal.h>

#include "core/http/proxy/relay.h"
#include "core/http/server/exec_events.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/http/v1/exec_relay.h"
#include "core/http/v1/upload.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define WAIT_MAX_S 86400

const struct field signal_fields[] = {{"signal", FIELD_WORD}, {0}};
const struct field terminal_fields[] = {
    {"rows", FIELD_INTEGER, 1, TERMINAL_CELLS_MAX},
    {"cols", FIELD_INTEGER, 1, TERMINAL_CELLS_MAX},
    {0},
};

static json_t *operation_on_exec(const struct request *request, const char *name) {
    return json_pack("{s:s, s:s}", "op", name, "id", request->parameters[1]);
}

static void attach(struct request *request, enum relay_form form, const char *option,
                   uint64_t value) {
    /* The reply repeats the id, so the agent's word that it exists is not enough. */
    if (!is_exec_id(request->parameters[1])) {
        refuse(request, NOT_FOUND, "this session has no such exec");
        return;
    }
    struct relay_plan plan = {form, operation_on_exec(request, "attach"),
                              MIN(request->session->largest_output_limit, OUTPUT_BYTES_MAX)};
    json_object_set_new(plan.operation, option, json_integer((json_int_t)value));
    exec_relay(request, &plan);
}

void get_exec(struct request *request) {
    double wait = 0;
    if (query_seconds(request, "wait_s", WAIT_MAX_S, &wait))
        attach(request, RELAY_REPORT, "wait_ms", (uint64_t)(wait * 1000));
}

void follow_exec(struct request *request, uint64_t after) {
    attach(request, RELAY_EVENTS, "after", after);
}

void pick_up_exec(struct request *request) {
    AUTO_FREE char *copy = copy_string(request_header(request, PICK_UP_HEADER));
    char *rest = copy, *id = strsep(&rest, ":"), *last = strsep(&rest, ":");
    uint64_t seen;
    if (!rest || !is_exec_id(id) || !parse_number(last, 10, &seen) || seen > INT64_MAX) {
        refuse(request, INVALID_REQUEST, PICK_UP_HEADER " is for the hosts of a fleet");
        return;
    }
    request_note(request, "has_terminal", json_boolean(equal(rest, "1")));
    exec_relay(request, &(struct relay_plan){RELAY_EVENTS,
                                             json_pack("{s:s, s:s, s:I}", "op", "attach", "id", id,
                                                       "after", (json_int_t)seen),
                                             OUTPUT_BYTES_MAX, .seen = seen});
}

void get_exec_events(struct request *request) {
    const char *last = request_header(request, "Last-Event-ID") ?: "";
    uint64_t after = 0;
    if (*last && (!parse_number(last, 10, &after) || after > INT64_MAX))
        refuse(request, INVALID_REQUEST, "Last-Event-ID must be the id of an event");
    else
        follow_exec(request, after);
}

void send_exec_input(struct request *request) {
    bool closes = false;
    if (!query_bool(request, "close", &closes))
        return;
    json_t *operation = operation_on_exec(request, "input");
    json_object_set_new(operation, "close", json_boolean(closes));
    upload_to_agent(request, operation, 204);
}

/* Zero if there is no such signal. */
static int find_signal(const json_t *value) {
    const char *name = json_string_value(value) ?: "";
    if (strncasecmp(name, "SIG", strlen("SIG")) == 0)
        name += strlen("SIG");
    uint64_t number = json_integer_value(value);
    parse_number(name, 10, &number);
    for (int signal = 1; signal < NSIG; signal++)
        if (number == (uint64_t)signal || strcasecmp(name, sigabbrev_np(signal) ?: "?") == 0)
            return signal;
    return 0;
}

void signal_exec(struct request *request) {
    int signal = find_signal(json_object_get(request->body, "signal"));
    if (signal == 0) {
        refuse(request, INVALID_REQUEST, "\"signal\" must name one, such as INT, TERM or KILL");
        return;
    }
    json_t *operation = operation_on_exec(request, "signal");
    json_object_set_new(operation, "signal", json_integer(signal));
    agent_ask(request->session->sandbox, operation, 0, reply_guest_done, request);
}

void resize_exec(struct request *request) {
    json_t *operation = operation_on_exec(request, "resize");
    json_object_update(operation, request->body);
    if (json_object_size(request->body) == 2) {
        agent_ask(request->session->sandbox, operation, 0, reply_guest_done, request);
        return;
    }
    json_decref(operation);
    refuse(request, INVALID_REQUEST, "give both \"rows\" and \"cols\"");
}

static json_t *describe_exec(const json_t *told) {
    const json_t *code = json_object_get(told, "exit_code");
    const char *id = json_get_string(told, "id");
    return json_pack("{s:s, s:s, s:o?, s:I, s:b, s:s, s:s*}", "exec_id", is_exec_id(id) ? id : "",
                     "state", code ? "exited" : "running", "exit_code",
                     code ? json_integer(json_integer_value(code)) : NULL, "pid",
                     (json_int_t)json_get_integer(told, "pid"), "background",
                     json_get_bool(told, "background"), "started_at",
                     format_time(json_get_integer(told, "started_us")).text, "command",
                     json_get_string(told, "command"));
}

static void on_listed(void *request, json_t *reply, const struct failure *failure) {
    if (failure)
        reply_problem(request, problem_from_guest(request, failure));
    else
        reply_page(request, json_object_get(reply, "items"), describe_exec);
}

void list_execs(struct request *request) {
    struct page page;
    if (query_page(request, &page))
        agent_ask(request->session->sandbox,
                  json_pack("{s:s, s:I, s:I}", "op", "execs", "after", (json_int_t)page.after,
                            "limit", (json_int_t)page.fetch),
                  0, on_listed, request);
}
