#include "core/http/fleet/peer.h"

#include <stdlib.h>

#include "core/db/idempotency.h"
#include "core/events/lifecycle.h"
#include "core/fleet/catalog.h"
#include "core/fleet/collection.h"
#include "core/fleet/freshness.h"
#include "core/fleet/membership.h"
#include "core/fleet/peers.h"
#include "core/fleet/quota_leases.h"
#include "core/fleet/takeover.h"
#include "core/http/server/body.h"
#include "core/http/server/problem.h"
#include "core/http/server/route.h"
#include "core/http/v1/fleet_usage.h"
#include "core/usage/report.h"
#include "lib/allocate.h"
#include "lib/text.h"

static void reply_outcome(void *request, const struct failure *failure) {
    if (failure)
        refuse(request, FLEET_UNAVAILABLE, "%s", failure->text);
    else
        reply_json(request, 200, json_object());
}

static void reply_result(struct request *request, int result, const struct failure *failure) {
    reply_outcome(request, result < 0 ? failure : NULL);
}

static const char *text_of(const struct request *request, const char *name) {
    return json_get_string(request->body, name) ?: "";
}

static void answer_ping(struct request *request) {
    reply_json(request, 200, json_pack("{s:s}", "host", membership_name()));
}

static void answer_catalog(struct request *request) {
    struct failure failure;
    reply_result(request, catalog_await(json_get_integer(request->body, "revision"), &failure),
                 &failure);
}

static void answer_freshness(struct request *request) {
    reply_json(request, 200, freshness_answer());
}

static void answer_news(struct request *request) {
    struct failure failure;
    reply_result(request, catalog_take_news(request->body, &failure), &failure);
}

static void answer_recall(struct request *request) {
    quota_lease_recall(tenant_find(text_of(request, "tenant")), reply_outcome, request);
}

static void answer_key(struct request *request) {
    struct failure failure;
    json_t *row;
    if (idempotency_look_up(text_of(request, "tenant"), text_of(request, "key"), &row, &failure) <
        0)
        reply_outcome(request, &failure);
    else
        reply_json(request, 200, json_pack("{s:o*}", "row", row));
}

static void answer_artifacts(struct request *request) {
    reply_json(request, 200, collection_answer());
}

static void answer_usage(struct request *request) {
    reply_json(request, 200, usage_answer());
}

WAITS static void answer_by(struct request *request,
                            int (*find)(const json_t *question, json_t **ret_answer,
                                        struct failure *failure)) {
    struct failure failure;
    json_t *answer;
    if (find(request->body, &answer, &failure) < 0)
        reply_outcome(request, &failure);
    else
        reply_json(request, 200, answer);
}

static void answer_metered(struct request *request) {
    answer_by(request, usage_part);
}

static void answer_events(struct request *request) {
    answer_by(request, lifecycle_answer);
}

static void answer_take(struct request *request) {
    struct failure failure;
    int result = session_take(text_of(request, "id"), json_get_integer(request->body, "revision"),
                              json_get_bool(request->body, "must_fit"), &failure);
    reply_result(request, result, &failure);
}

/* As public ones, they are neither logged nor counted. */
#define CALL(subject, handler) \
    { "POST", "/fleet/" subject, handler, .access = ACCESS_PUBLIC }
static const struct route calls[] = {
    CALL(PEER_ARTIFACTS, answer_artifacts), CALL(PEER_CATALOG, answer_catalog),
    CALL(PEER_FRESHNESS, answer_freshness), CALL(PEER_KEY, answer_key),
    CALL(PEER_NEWS, answer_news),           CALL(PEER_PING, answer_ping),
    CALL(PEER_RECALL, answer_recall),       CALL(PEER_TAKE, answer_take),
    CALL(PEER_USAGE, answer_usage),         CALL(PEER_METERED, answer_metered),
    CALL(PEER_EVENTS, answer_events),
};

static void on_body(struct request *request, const char *data, size_t size) {
    if (((struct buffer *)request->state)->size + size > BODY_MAX_DEFAULT)
        refuse(request, TOO_LARGE, "the call is too large");
    else
        buffer_append(request->state, data, size);
}

WAITS static void answer(void *request) {
    ((struct request *)request)->route->handle(request);
}

static void on_body_end(struct request *request) {
    const struct buffer *text = request->state;
    struct failure failure;
    request->body = body_parse(text->data, text->size, &failure);
    if (request->body)
        task_start(answer, request);
    else
        refuse(request, INVALID_REQUEST, "%s", failure.text);
}

static void on_closed(struct request *request) {
    buffer_free(request->state);
    free(request->state);
}

bool peer_take_request(struct request *request) {
    static const struct request_hooks hooks = {on_body, on_body_end, .closed = on_closed};
    request->is_part = peer_is_genuine(request_header(request, PEER_HEADER));
    for (size_t i = 0; request->is_part && i < ARRAY_SIZE(calls); i++)
        if (equal(request->path, calls[i].pattern))
            request->route = &calls[i];
    if (request->route)
        request_hook(request, &hooks, NEW(struct buffer));
    return request->route != NULL;
}
