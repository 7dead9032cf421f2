#include "core/http/v1/events.h"

#include "core/events/lifecycle.h"
#include "core/fleet/peers.h"
#include "core/http/server/auth.h"
#include "core/http/server/problem.h"
#include "core/http/server/query.h"
#include "core/storage/service.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/text.h"

#define STREAMS_MAX 64
#define READING_PATIENCE (10 * SECOND)
#define RETRY_PERIOD (2 * SECOND)
#define REVIEW_PERIOD SECOND
#define KEEP_ALIVE_PERIOD (15 * SECOND)
#define CURSOR_BYTES_MAX (32 * KIB)

/* It has a task for each host, and one that looks after those. Hosts go by their ids, since one
 * that is set up afresh under an old name numbers its records anew. */
struct stream {
    unsigned references;
    struct request *request; /* NULL once it has ended */
    struct tenant *tenant;   /* NULL for all */
    uint64_t since;          /* for a host that has no mark */
    json_t *marks;           /* by host: the last record that was sent */
    json_t *followed;        /* the hosts that have a task, as keys */
    bool is_full;
    struct wait_queue room;
};

struct following {
    struct stream *stream;
    const char *id;
};

static const struct member *member_with_id(const char *id) {
    LIST_FOR_EACH (struct member, member, members_all(), link)
        if (equal(json_get_string(member->record, "id"), id))
            return member;
    return NULL;
}

/* SINCE, and then _HOST.NUMBER for each host that has had an event. */
static bool read_cursor(const char *text, struct stream *stream) {
    AUTO_FREE char *copy = copy_string(text);
    char *rest = copy;
    if (strlen(text) > CURSOR_BYTES_MAX || !parse_number(strsep(&rest, "_"), 10, &stream->since))
        return false;
    for (char *number; (number = strsep(&rest, "_"));) {
        const char *host = strsep(&number, ".");
        uint64_t mark;
        if (!number || !parse_number(number, 10, &mark) || mark > INT64_MAX ||
            !has_only(host, LOWER_CASE_AND_DIGITS))
            return false;
        if (equal(host, storage_user()) || !members_are_known() || member_with_id(host))
            json_object_set_new(stream->marks, host, json_integer((json_int_t)mark));
    }
    return stream->since <= INT64_MAX;
}

static void append_cursor(const struct stream *stream, struct buffer *text) {
    const char *host;
    json_t *mark;
    buffer_printf(text, "id: %lu", stream->since);
    json_object_foreach (stream->marks, host, mark)
        buffer_printf(text, "_%s.%lld", host, json_integer_value(mark));
    buffer_printf(text, "\n");
}

static void send_text(struct stream *stream, const struct buffer *text) {
    if (stream->request && text->size > 0)
        stream->is_full = !stream_write(stream->request, text->data, text->size);
}

static void send_page(struct stream *stream, const char *id, const json_t *page) {
    const json_t *events = json_object_get(page, "events"),
                 *numbers = json_object_get(page, "numbers");
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        json_object_set_new(stream->marks, id,
                            json_integer(json_integer_value(json_array_get(numbers, i))));
        append_cursor(stream, &text);
        buffer_printf(&text, "event: %s\ndata: ", json_get_string(event, "type") ?: "");
        json_append(&text, event);
        buffer_printf(&text, "\n\n");
    }
    if (json_get_integer(page, "mark") > 0)
        json_object_set_new(stream->marks, id, json_integer(json_get_integer(page, "mark")));
    send_text(stream, &text);
}

static void release(struct stream *stream) {
    if (--stream->references > 0)
        return;
    if (stream->tenant)
        stream->tenant->event_streams--;
    tenant_unref(stream->tenant);
    json_decref(stream->marks);
    json_decref(stream->followed);
    free(stream);
}

WAITS static int read_page(const struct stream *stream, const char *id, json_t **ret_page) {
    const struct lifecycle_query query = {stream->tenant, json_get_integer(stream->marks, id),
                                          stream->since, READING_PATIENCE};
    if (equal(id, storage_user()))
        return lifecycle_read(query, ret_page, IGNORED);
    AUTO_JSON json_t *question = lifecycle_question(&query);
    const struct member *member = member_with_id(id);
    return member ? AWAIT(ret_page, IGNORED, peer_ask, member, PEER_EVENTS, question,
                          2 * READING_PATIENCE)
                  : -ENOENT;
}

/* After a failure it ends, and is begun again if its host is still there. */
WAITS static void follow_host(void *userdata) {
    struct stream *stream = ((struct following *)userdata)->stream;
    AUTO_FREE char *id = copy_string(((struct following *)userdata)->id);
    stream->references++;
    json_object_set_new(stream->followed, id, json_true());
    while (stream->request) {
        AUTO_JSON json_t *page = NULL;
        if (stream->is_full) {
            wait_queue_wait(&stream->room);
        } else if (read_page(stream, id, &page) == 0) {
            send_page(stream, id, page);
        } else {
            task_sleep(RETRY_PERIOD, IGNORED);
            break;
        }
    }
    json_object_del(stream->followed, id);
    release(stream);
}

static void follow(struct stream *stream, const char *id) {
    if (id && !json_object_get(stream->followed, id))
        task_start(follow_host, &(struct following){stream, id});
}

/* The event `position` keeps the connection alive, and gives a place to a client that has had no
 * other. */
WAITS static void look_after(void *userdata) {
    struct stream *stream = userdata;
    for (uint64_t told_at = 0; stream->request; task_sleep(REVIEW_PERIOD, IGNORED)) {
        if (!stream->is_full && (!told_at || monotonic_now() - told_at >= KEEP_ALIVE_PERIOD)) {
            AUTO_BUFFER struct buffer text = {0};
            append_cursor(stream, &text);
            buffer_printf(&text, "event: position\ndata: {}\n\n");
            send_text(stream, &text);
            told_at = monotonic_now();
        }
        if (request_client_has_left(stream->request) ||
            (stream->tenant && stream->tenant->is_leaving))
            stream_end(stream->request, true);
        follow(stream, storage_user());
        LIST_FOR_EACH (struct member, member, members_all(), link)
            if (member->state != MEMBER_LOST)
                follow(stream, json_get_string(member->record, "id"));
    }
    release(stream);
}

static void on_drained(struct request *request) {
    struct stream *stream = request->state;
    stream->is_full = false;
    wait_queue_wake_all(&stream->room);
}

static void on_closed(struct request *request) {
    struct stream *stream = request->state;
    stream->request = NULL;
    wait_queue_wake_all(&stream->room);
    release(stream);
}

static bool read_start(struct request *request, struct stream *stream) {
    const char *cursor = request_header(request, "Last-Event-ID") ?: query_string(request, "after"),
               *since = query_string(request, "since");
    if (since && !parse_time(since, &stream->since))
        refuse(request, INVALID_REQUEST,
               "\"since\" must be a time such as 2030-01-31T12:00:00Z, or a date");
    else if (cursor && *cursor && !read_cursor(cursor, stream))
        refuse(request, INVALID_REQUEST, "the id to go on after is not one that this stream gave");
    return !request_is_answered(request);
}

void follow_events(struct request *request) {
    static const struct request_hooks hooks = {.drained = on_drained, .closed = on_closed};
    const char *name = query_string(request, "tenant");
    bool is_for_all = !name && request->token->role == ROLE_ADMIN;
    struct tenant *tenant = is_for_all ? NULL : choose_tenant(request, name);
    if (tenant && tenant->event_streams >= STREAMS_MAX)
        refuse(request, RATE_LIMITED, "the tenant %s has %d streams of events open already",
               tenant->name, STREAMS_MAX);
    if (request_is_answered(request))
        return;
    struct stream *stream = NEW(struct stream);
    *stream = (struct stream){1, request, tenant, wall_now(), json_object(), json_object()};
    if (tenant)
        tenant_ref(tenant)->event_streams++;
    request_hook(request, &hooks, stream);
    if (!read_start(request, stream))
        return;
    reply_events(request, "text/event-stream");
    stream->references++;
    task_start(look_after, stream);
}
