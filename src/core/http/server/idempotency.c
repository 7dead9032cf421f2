#include "core/http/server/idempotency.h"

#include <string.h>

#include "core/http/server/problem.h"
#include "core/http/server/route.h"
#include "lib/utf8.h"

#define HEADER "Idempotency-Key"
#define KEY_MAX 255

struct keyed {
    struct request *request;
    keyed_handler *then;
    struct key_claim *claim;
    struct future turn;
};

struct digest key_fingerprint(const struct request *request) {
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    hasher_add_string(&hasher, request_header(request, HEADER));
    hasher_add_string(&hasher, request->route->pattern);
    hasher_add_string(&hasher, request->session ? request->session->id : "");
    hasher_add(&hasher, &request->body_digest, sizeof request->body_digest);
    return hasher_end(&hasher);
}

static void on_turn(void *userdata, struct key_claim *claim, json_t *result,
                    const struct failure *failure) {
    struct keyed *keyed = userdata;
    keyed->claim = claim;
    future_set_json(&keyed->turn, result, failure);
}

WAITS static int await_turn(struct keyed *keyed, const char *key, json_t **ret_result,
                            struct failure *failure) {
    const struct request *request = keyed->request;
    struct digest fingerprint = key_fingerprint(request);
    /* An exec must not wait for etcd. The guest knows its key too, wherever it moves. */
    idempotency_claim(request->tenant->name, key, &fingerprint,
                      request->route->session != AWAKE_SESSION, on_turn, keyed);
    return future_await(&keyed->turn, ret_result, failure);
}

WAITS static void run(void *userdata) {
    struct keyed keyed = *(struct keyed *)userdata;
    struct request *request = keyed.request;
    const char *key = request_header(request, HEADER);
    AUTO_JSON json_t *first_result = NULL;
    struct failure failure;
    if (key && (!*key || strlen(key) > KEY_MAX || !utf8_is_valid(key, strlen(key))))
        refuse(request, INVALID_REQUEST, HEADER " must be 1 to %d bytes of text", KEY_MAX);
    else if (!key || await_turn(&keyed, key, &first_result, &failure) == 0)
        keyed.then(request, keyed.claim, first_result);
    else if (failure.error == -EEXIST)
        refuse(request, IDEMPOTENCY_CONFLICT, "%s", failure.text);
    else
        reply_problem(request, problem_from_host(&failure));
}

void key_take(struct request *request, keyed_handler *then) {
    task_start(run, &(struct keyed){request, then});
}
