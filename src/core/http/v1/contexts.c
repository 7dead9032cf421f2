#include "core/http/v1/contexts.h"

#include "core/http/server/problem.h"
#include "core/sandbox/agent_call.h"
#include "lib/text.h"

static json_t *describe(const json_t *told) {
    return json_pack("{s:s, s:s, s:s, s:s, s:I, s:s}", "name", json_get_string(told, "name") ?: "",
                     "language", json_get_string(told, "language") ?: "", "user",
                     json_get_string(told, "user") ?: "", "state",
                     json_get_bool(told, "is_busy") ? "busy" : "idle", "cells",
                     (json_int_t)json_get_integer(told, "cells"), "created_at",
                     format_time(json_get_integer(told, "created_us")).text);
}

static void on_listed(void *userdata, json_t *reply, const struct failure *failure) {
    struct request *request = userdata;
    const char *wanted = request->parameters[1];
    const json_t *told = json_object_get(reply, "items");
    AUTO_JSON json_t *items = json_array();
    for (size_t i = 0; i < MIN(json_array_size(told), AGENT_CONTEXTS_MAX); i++)
        if (!wanted || equal(wanted, json_get_string(json_array_get(told, i), "name")))
            json_array_append_new(items, describe(json_array_get(told, i)));

    if (failure)
        reply_problem(request, problem_from_guest(request, failure));
    else if (!wanted)
        reply_json(request, 200, json_pack("{s:O, s:n}", "items", items, "next"));
    else if (json_array_size(items) > 0)
        reply_json(request, 200, json_incref(json_array_get(items, 0)));
    else
        refuse(request, NOT_FOUND, "this session has no such context");
}

/* One page holds them all. With a name in the path, the answer is that one. */
void list_contexts(struct request *request) {
    agent_ask(request->session->sandbox, json_pack("{s:s}", "op", "contexts"), 0, on_listed,
              request);
}

/* A POST restarts it. Without a name, all end. */
void end_context(struct request *request) {
    agent_ask(request->session->sandbox,
              json_pack("{s:s, s:s*, s:b}", "op", "end_context", "name", request->parameters[1],
                        "restart", equal(request->method, "POST")),
              0, reply_guest_done, request);
}
