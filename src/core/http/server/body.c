#include "core/http/server/body.h"

#include <string.h>

#include "core/http/server/dialect.h"
#include "core/http/server/fields.h"
#include "core/http/server/problem.h"
#include "core/http/server/route.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/workers.h"

/* Of the large bodies that are being read at once: all of them, and one tenant's. */
#define BUFFERED_MAX (512 * MIB)
#define BUFFERED_FOR_ONE_MAX (192 * MIB)
/* A larger body is parsed on a worker. */
#define INLINE_MAX (64 * KIB)

struct reading {
    struct job job;
    struct request *request;
    void (*then)(struct request *request);
    struct buffer text;
    uint64_t *account; /* its tenant's bytes, or its token's */
    bool wants_digest;
    struct failure failure;
};

static size_t buffered;
static uint64_t buffered_for_anyone;

int body_check_structure(const char *text, size_t size, struct failure *failure) {
    struct json_weight weight = json_weigh(text, size);
    if (weight.depth > BODY_DEPTH_MAX)
        return fail(failure, -EINVAL, "the body is nested more than %d deep", BODY_DEPTH_MAX);
    return MAX(weight.commas + 1, weight.containers) > BODY_VALUES_MAX
               ? fail(failure, -E2BIG, "the body has more than %d values", BODY_VALUES_MAX)
               : 0;
}

json_t *body_parse(const char *text, size_t size, struct failure *failure) {
    static const char mark[] = "\xef\xbb\xbf";
    size_t start =
        size >= sizeof mark - 1 && !memcmp(text, mark, sizeof mark - 1) ? sizeof mark - 1 : 0;
    size_t blank = start;
    while (blank < size && text[blank] && strchr(" \t\r\n", text[blank]))
        blank++;
    if (blank == size)
        return json_object();
    if (body_check_structure(text, size, failure) < 0)
        return NULL;

    json_error_t error;
    AUTO_JSON json_t *body =
        json_loadb(text + start, size - start,
                   JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    if (json_is_object(body))
        return json_incref(body);
    if (body)
        fail(failure, -EINVAL, "the body must be a JSON object");
    else
        fail(failure, -EINVAL, "the body is not valid JSON: line %d, column %d: %s", error.line,
             error.column, error.text);
    return NULL;
}

static int hash_piece(const char *piece, size_t size, void *hasher) {
    hasher_add(hasher, piece, size);
    return 0;
}

static void parse(struct job *job) {
    struct reading *reading = CONTAINER_OF(job, struct reading, job);
    struct request *request = reading->request;
    struct buffer text = reading->text;
    if (request->dialect->unwrap && request->dialect->unwrap(&text, &reading->failure) < 0)
        return;
    request->body = body_parse(text.data, text.size, &reading->failure);
    request->is_body_blank = request->body && json_object_size(request->body) == 0 &&
                             !(text.size > 0 && memchr(text.data, '{', text.size));
    if (!request->body ||
        fields_check(request->route->fields, request->body, &reading->failure) < 0 ||
        !reading->wants_digest)
        return;

    struct hasher hasher;
    hasher_begin(&hasher, NULL);
    json_dump_callback(request->body, hash_piece, &hasher, JSON_COMPACT | JSON_SORT_KEYS);
    request->body_digest = hasher_end(&hasher);
}

static void on_parsed(struct job *job) {
    struct reading reading = *CONTAINER_OF(job, struct reading, job);
    request_hook(reading.request, NULL, NULL);
    int error = reading.failure.error;
    if (error == 0)
        reading.then(reading.request);
    else
        refuse(reading.request, error == -E2BIG ? TOO_LARGE : INVALID_REQUEST, "%s",
               reading.failure.text);
}

static void on_body_end(struct request *request) {
    struct reading *reading = request->state;
    if (reading->text.size > INLINE_MAX) {
        submit_long_job(&reading->job, parse, on_parsed);
        return;
    }
    parse(&reading->job);
    on_parsed(&reading->job);
}

static bool fits(struct request *request, uint64_t size) {
    size_t most = request->route->body_max ?: BODY_MAX_DEFAULT;
    if (size > most)
        refuse(request, TOO_LARGE, "the body is over this route's limit of %zu bytes", most);
    return size <= most;
}

static void on_body(struct request *request, const char *data, size_t size) {
    struct reading *reading = request->state;
    size_t total = reading->text.size + size;
    if (fits(request, total) && total > INLINE_MAX &&
        (buffered + size > BUFFERED_MAX || *reading->account + size > BUFFERED_FOR_ONE_MAX))
        refuse(request, CAPACITY_UNAVAILABLE, "too many large bodies are being read at once");
    if (request_is_answered(request)) {
        request_hook(request, NULL, NULL);
        return;
    }
    buffer_append(&reading->text, data, size);
    buffered += size;
    *reading->account += size;
}

static void on_closed(struct request *request) {
    struct reading *reading = request->state;
    buffered -= reading->text.size;
    *reading->account -= reading->text.size;
    buffer_free(&reading->text);
    free(reading);
}

void body_read_json(struct request *request, void (*then)(struct request *request)) {
    static const struct request_hooks hooks = {on_body, on_body_end, .closed = on_closed};
    uint64_t size = request_body_size(request);
    if (size != SIZE_UNKNOWN && !fits(request, size))
        return;
    struct reading *reading = NEW(struct reading);
    reading->request = request;
    reading->then = then;
    reading->account = request->tenant  ? &request->tenant->body_bytes
                       : request->token ? &request->token->body_bytes
                                        : &buffered_for_anyone;
    reading->wants_digest = request_header(request, "Idempotency-Key") != NULL;
    request_hook(request, &hooks, reading);
}
