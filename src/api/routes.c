#include "api/routes.h"

#include "api/auth.h"
#include "api/body.h"
#include "api/execs.h"
#include "api/files.h"
#include "api/host.h"
#include "api/problem.h"
#include "api/query.h"
#include "api/sessions.h"
#include "api/url.h"
#include "base/cleanup.h"
#include "base/text.h"

#define SESSION "/v1/sessions/{id}"
#define EXEC SESSION "/execs/{exec_id}"
#define FILES SESSION "/files/{path*}"
#define PAGING " limit cursor "

static const struct route routes[] = {
    {"GET", "/healthz", get_health, .is_public = true},
    {"GET", "/readyz", get_readiness, .is_public = true},
    {"GET", "/v1/host", get_host},
    {"GET", "/v1/images", list_images, .query = PAGING},

    {"POST", "/v1/sessions", create_session, .fields = session_fields},
    {"GET", "/v1/sessions", list_sessions, .query = PAGING "state label tenant "},
    {"GET", SESSION, get_session, ANY_SESSION},
    {"DELETE", SESSION, delete_session, ANY_SESSION},
    {"GET", SESSION "/console", get_console, ANY_SESSION},

    {"POST", SESSION "/exec", start_exec, LIVE_SESSION, .fields = exec_fields,
     .body_max = EXEC_BODY_MAX},
    {"GET", SESSION "/execs", list_execs, LIVE_SESSION, PAGING},
    {"GET", EXEC, get_exec, LIVE_SESSION, " wait_s "},
    {"GET", EXEC "/events", get_exec_events, LIVE_SESSION},
    {"POST", EXEC "/stdin", send_exec_input, LIVE_SESSION, " close ", .streams_body = true},
    {"POST", EXEC "/signal", signal_exec, LIVE_SESSION, .fields = signal_fields},

    {"GET", FILES, get_file, LIVE_SESSION, PAGING "path user "},
    {"PUT", FILES, put_file, LIVE_SESSION, " path user mode extract ", .streams_body = true},
    {"DELETE", FILES, delete_file, LIVE_SESSION, " path user recursive "},
};

static void on_session(void *userdata, struct session *session, const struct failure *failure) {
    struct request *request = userdata;
    if (failure) {
        reply_problem(request, problem_from_host(failure));
        return;
    }
    if (!session) {
        refuse(request, NOT_FOUND, "there is no session \"%.80s\"", request->parameters[0]);
        return;
    }
    request->session = session;
    session_begin_request(session);
    if (request->route->session == LIVE_SESSION && !session_is_live(session))
        reply_problem(request, problem_session_ended(session));
    else
        request->route->handle(request);
}

static void find_session(struct request *request) {
    if (request->route->session == NO_SESSION)
        request->route->handle(request);
    else
        session_find(request->parameters[0], on_session, request);
}

static bool decode_parameters(struct request *request, const struct url_match *match) {
    for (size_t i = 0; i < match->count; i++) {
        const char *flaw = url_decode(match->parameters[i].start, match->parameters[i].size,
                                      &request->parameters[i]);
        if (flaw) {
            refuse(request, INVALID_REQUEST, "the path %s", flaw);
            return false;
        }
    }
    return true;
}

static void refuse_unrouted(struct request *request, const char *path) {
    AUTO_BUFFER struct buffer allowed = {0};
    struct url_match match;
    for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
        if (url_match(routes[i].pattern, path, &match))
            buffer_printf(&allowed, "%s%s", allowed.size ? ", " : "", routes[i].method);
    if (allowed.size == 0) {
        refuse(request, NOT_FOUND, "there is no route %.200s", path);
        return;
    }
    refuse(request, METHOD_NOT_ALLOWED, "this route takes %s", allowed.data);
    reply_header(request, "Allow", allowed.data);
}

void routes_dispatch(struct request *request, const char *path) {
    static const struct request_hooks without_body = {.body_end = find_session};
    /* The server leaves out the body of a reply to HEAD. */
    const char *method = equal(request->method, "HEAD") ? "GET" : request->method;
    struct url_match match = {0};
    for (size_t i = 0; i < ARRAY_SIZE(routes) && !request->route; i++)
        if (equal(routes[i].method, method) && url_match(routes[i].pattern, path, &match))
            request->route = &routes[i];

    const struct route *route = request->route;
    if (!(route && route->is_public) && !authenticate(request))
        return;
    if (!route) {
        refuse_unrouted(request, path);
        return;
    }
    if (!decode_parameters(request, &match) || (!route->is_public && !query_read(request)))
        return;

    if (route->streams_body) {
        request_hold(request, true);
        find_session(request);
    } else if (route->fields) {
        body_read_json(request, find_session);
    } else {
        request_hook(request, &without_body, NULL);
    }
}
