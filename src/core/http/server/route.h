/* A row of the route table. */
#pragma once

#include "core/http/server/fields.h"
#include "core/http/server/request.h"

struct dialect;
struct gathering_style;

enum session_need {
    NO_SESSION,
    ANY_SESSION,   /* the first parameter names one */
    LIVE_SESSION,  /* and if it has ended, the answer is 410 */
    AWAKE_SESSION, /* and if it is paused, it is resumed first */
};

/* An admin's token goes everywhere. */
enum route_access {
    ACCESS_TENANT,
    ACCESS_ADMIN,
    ACCESS_METRICS,
    ACCESS_PUBLIC,
};

/* Runs in a task of its own, so it may wait. */
typedef WAITS void route_handler(struct request *request);

#define ANY_METHOD "*"

/* A table of these ends with one that has no method. */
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
    bool upgrades;     /* to raw TCP */
    bool only_watches; /* so it does not keep its session from being idle */
    enum route_access access;
    /* The handler finds the tenant, in the path, the query or the body, and acts for it. */
    bool names_tenant;
    /* For a fleet. The first must reach a host of its tenant's tier; the second the host that has
     * imported the image in its first parameter; and the third covers all hosts. */
    bool creates, follows_import;
    const struct gathering_style *gathers;
    const struct dialect *dialect; /* if not our own */
};
