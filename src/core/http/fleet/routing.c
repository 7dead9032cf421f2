#include "core/http/fleet/routing.h"

#include <strings.h>

#include "core/fleet/departure.h"
#include "core/fleet/membership.h"
#include "core/fleet/ownership.h"
#include "core/fleet/parking.h"
#include "core/http/proxy/forward.h"
#include "core/http/proxy/relay.h"
#include "core/http/proxy/tunnel.h"
#include "core/http/server/auth.h"
#include "core/http/server/awake.h"
#include "core/http/server/dialect.h"
#include "core/http/server/problem.h"
#include "core/http/v1/images.h"
#include "core/sandbox/image.h"
#include "core/session/session.h"
#include "core/tenant/token.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/fleet/settings.h"
#include "lib/log.h"
#include "lib/text.h"

#define HOPS_MAX 3
#define WAIT_POLL (20 * MILLISECOND)
/* For a session that is being stored, and for one whose host is lost. */
#define LEAVING_PATIENCE (2 * MINUTE)
#define ARRIVAL_PATIENCE (5 * SECOND)

struct wait {
    struct timer timer;
    struct request *request;
    route_handler *serve_here;
    uint64_t began;
};

static void pass_on(struct request *request, const struct member *host) {
    if (hops_of(request) >= HOPS_MAX)
        refuse(request, FLEET_UNAVAILABLE, "the hosts do not yet agree which of them serves this");
    else if (request->route->upgrades && equal(request->method, "GET") &&
             strcasecmp(request_header(request, "Upgrade") ?: "", "tcp") == 0)
        relay_tunnel(request, host);
    else
        relay_request(request, host);
}

static void answer_for_lost(struct request *request, const json_t *ownership) {
    const char *tenant = json_get_string(ownership, "tenant");
    if (tenant && !token_tenant(request->token, tenant))
        refuse(request, NOT_FOUND, "there is no session \"%.80s\"", request->parameters[0]);
    else if (request->route->session == ANY_SESSION && equal(request->method, "DELETE"))
        reply_empty(request, 204);
    else
        reply_problem(request, problem_ended_for(json_get_string(ownership, "ended")
                                                     ?: end_reason_names[END_HOST_LOST],
                                                 NULL));
}

static bool wakes(const struct request *request) {
    return (request->route->session == AWAKE_SESSION && request_may_resume(request)) ||
           (request->route->session == LIVE_SESSION && equal(request->method, "POST"));
}

static bool may_wake(const struct request *request, const struct session *session) {
    const struct token *token = token_is_visitors(request->token)
                                    ? request->dialect->admit(request, session)
                                    : request->token;
    return token && token_tenant(token, session_tenant_name(session));
}

static void look_again(struct timer *timer);

static void on_closed(struct request *request) {
    AUTO_FREE struct wait *wait = request->state;
    timer_stop(&wait->timer);
}

static void wait_for_move(struct wait wait, uint64_t patience) {
    static const struct request_hooks hooks = {.closed = on_closed};
    if (monotonic_now() - wait.began > patience) {
        refuse(wait.request, FLEET_UNAVAILABLE,
               "the session is paused between two hosts; it needs one with its tier and its kind "
               "of CPU");
        return;
    }
    struct wait *kept = NEW(struct wait);
    *kept =
        (struct wait){.request = wait.request, .serve_here = wait.serve_here, .began = wait.began};
    request_hook(wait.request, &hooks, kept);
    request_hold(wait.request, true);
    timer_start(&kept->timer, WAIT_POLL, look_again);
}

static void route_to_session(struct wait wait) {
    struct request *request = wait.request;
    const char *id = request->parameters[0];
    struct session *session = session_in_memory(id);
    /* After a restart, this host may have a stale copy of one that another has taken from the
     * store. */
    if (session && session_is_live(session) && !session->sandbox && *session->stored_as &&
        !ownerships_are_known()) {
        refuse(request, FLEET_UNAVAILABLE,
               "this host does not yet know whether it still has the session");
        return;
    }
    if (session)
        session_heed_ownership(session);
    if (session && session->residence != RESIDES_ELSEWHERE) {
        if (session_is_live(session) && wakes(request) && may_wake(request, session))
            session_leave_if_crowded(session);
        if (session->migration.is_leaving && session_is_live(session))
            wait_for_move(wait, LEAVING_PATIENCE);
        else
            wait.serve_here(request);
        return;
    }
    AUTO_FREE char *name = ownership_host(id);
    const struct member *host = member_find(name);
    bool is_ours = equal(name, membership_name());
    if (!is_ours && host && host->state != MEMBER_LOST)
        pass_on(request, host);
    else if (json_get_bool(ownership_of(id), "parked"))
        wait_for_move(wait, ARRIVAL_PATIENCE);
    else if (is_ours || !ownerships_are_known() || (!host && !ownership_of(id)))
        wait.serve_here(request);
    else if (act_for(request, NULL))
        answer_for_lost(request, ownership_of(id));
}

static void look_again(struct timer *timer) {
    struct wait wait = *CONTAINER_OF(timer, struct wait, timer);
    request_hook(wait.request, NULL, NULL);
    route_to_session(wait);
}

static const char *named_host(const struct request *request) {
    const struct image *image = request->route->follows_import
                                    ? image_for_token(request->token, request->parameters[0])
                                    : NULL;
    return (image ? json_get_string(image->manifest, "host") : NULL)
               ?: request_header(request, HOST_HEADER);
}

void route_in_fleet(struct request *request, route_handler *serve_here) {
    AUTO_FREE char *name =
        fleet_is_on() && named_host(request) ? lower_case(copy_string(named_host(request))) : NULL;
    if (fleet_is_on() && request->route->session != NO_SESSION)
        route_to_session(
            (struct wait){.request = request, .serve_here = serve_here, .began = monotonic_now()});
    else if (!name || equal(name, membership_name()))
        serve_here(request);
    else if (member_find(name))
        pass_on(request, member_find(name));
    else
        refuse(request, members_are_known() ? NOT_FOUND : FLEET_UNAVAILABLE,
               "this host knows of no host \"%.80s\"", name);
}

bool pass_on_for_tier(struct request *request) {
    if (!request->route->creates || !fleet_is_on())
        return false;
    AUTO_JSON json_t *names = token_tenant_names(request->token);
    const struct tenant *tenant = token_tenant(request->token, json_get_string(request->body, "tenant") ?: json_string_value(json_array_get(names, 0)) ?: DEFAULT_TENANT);
    if (!tenant || equal(tenant_tier(tenant), fleet_settings()->tier))
        return false;
    AUTO_JSON json_t *host_class = json_pack("{s:s}", "tier", tenant_tier(tenant));
    const struct member *host = member_choose(host_class, NULL);
    if (host)
        pass_on(request, host);
    else
        refuse(request, CAPACITY_UNAVAILABLE,
               "the tenant %s runs on the tier %s, where no host takes sessions", tenant->name,
               tenant_tier(tenant));
    return true;
}

bool pass_on_for_session(struct request *request, const char *id) {
    AUTO_FREE char *name = fleet_is_on() ? ownership_host(id) : NULL;
    const struct member *host = name && !equal(name, membership_name()) ? member_find(name) : NULL;
    if (host && host->state != MEMBER_LOST)
        pass_on(request, host);
    return host && host->state != MEMBER_LOST;
}

bool refuse_if_elsewhere(struct request *request) {
    if (fleet_is_on() && (!ownerships_are_known() || !members_are_known() ||
                          ownership_is_elsewhere(request->parameters[0])))
        refuse(request, FLEET_UNAVAILABLE,
               "this host does not have the session, and another may; ask again");
    return request_is_answered(request);
}
