#include "core/http/server/idempotency.h"

#include <string.h>

#include "core/http/server/problem.h"
#include "core/http/server/route.h"
#include "lib/utf8.h"

#define HEADER "Idempotency-Key"
#define KEY_MAX 255

struct digest key_fingerprint(const struct request *request) {
    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    hasher_add_string(&hasher, request_header(request, HEADER));
    hasher_add_string(&hasher, request->route->pattern);
    hasher_add_string(&hasher, request->session ? request->session->id : "");
    hasher_add(&hasher, &request->body_digest, sizeof request->body_digest);
    return hasher_end(&hasher);
}

void key_take(struct request *request, keyed_handler *then) {
    const char *key = request_header(request, HEADER);
    const struct digest fingerprint = key ? key_fingerprint(request) : (struct digest){0};
    /* An exec must not wait for etcd. The guest knows its key too, wherever it moves. */
    bool is_shared = request->route->session != AWAKE_SESSION;
    struct key_claim *claim = NULL;
    AUTO_JSON json_t *first_result = NULL;
    struct failure failure;
    if (key && (!*key || strlen(key) > KEY_MAX || !utf8_is_valid(key, strlen(key))))
        refuse(request, INVALID_REQUEST, HEADER " must be 1 to %d bytes of text", KEY_MAX);
    else if (!key || idempotency_claim(request->tenant->name, key, &fingerprint, is_shared, &claim,
                                       &first_result, &failure) == 0)
        then(request, claim, first_result);
    else if (failure.error == -EEXIST)
        refuse(request, IDEMPOTENCY_CONFLICT, "%s", failure.text);
    else
        reply_problem(request, problem_from_host(&failure));
}
