/* The route table, and the steps that every request takes before its handler: the token, the path,
 * the query, the body and the session. */
#pragma once

#include "api/fields.h"
#include "api/request.h"

enum session_need {
    NO_SESSION,
    ANY_SESSION,  /* the first parameter names one */
    LIVE_SESSION, /* and if it has ended, the answer is 410 */
};

typedef void route_handler(struct request *request);

struct route {
    const char *method;
    /* {name} takes one segment, and {name*} the rest of the path. */
    const char *pattern;
    route_handler *handle;
    enum session_need session;
    const char *query; /* the names that it takes, each between spaces */
    /* With these, the handler gets a checked JSON body. */
    const struct field *fields;
    size_t body_max; /* if not the usual */
    /* The handler starts before the body, which is held until it says otherwise. */
    bool streams_body;
    bool is_public;
};

void routes_dispatch(struct request *request, const char *path);
