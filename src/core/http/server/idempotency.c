#include "core/http/server/idempotency.h"

#include <string.h>

#include "core/http/routes.h"
#include "core/http/server/problem.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/utf8.h"

#define HEADER "Idempotency-Key"
#define KEY_MAX 255

struct waiting {
    struct request *request;
    keyed_handler *then;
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
    AUTO_FREE struct waiting *waiting = userdata;
    if (!failure)
        waiting->then(waiting->request, claim, result);
    else if (failure->error == -EEXIST)
        refuse(waiting->request, IDEMPOTENCY_CONFLICT, "%s", failure->text);
    else
        reply_problem(waiting->request, problem_from_host(failure));
}

void key_take(struct request *request, keyed_handler *then) {
    const char *key = request_header(request, HEADER);
    if (!key) {
        then(request, NULL, NULL);
        return;
    }
    size_t size = strlen(key);
    if (size == 0 || size > KEY_MAX || !utf8_is_valid(key, size)) {
        refuse(request, INVALID_REQUEST, HEADER " must be 1 to %d bytes of text", KEY_MAX);
        return;
    }
    struct waiting *waiting = NEW(struct waiting);
    *waiting = (struct waiting){request, then};
    struct digest fingerprint = key_fingerprint(request);
    /* An exec must not wait for etcd. The guest knows its key too, wherever it moves. */
    idempotency_claim(request->tenant->name, key, &fingerprint,
                      request->route->session != AWAKE_SESSION, on_turn, waiting);
}
