#include "guest-agent/exec/history.h"

#include <stdlib.h>

#include "lib/allocate.h"
#include "lib/utf8.h"

/* Each event costs far more memory than one byte of output, so their count is bounded too. */
#define EVENTS_MAX 16384

static struct event *first_of(const struct event_queue *queue) {
    return LIST_FIRST(&queue->events, struct event, link);
}

static struct event *push(struct event_queue *queue, enum frame_kind kind) {
    struct event *event = NEW(struct event);
    event->kind = kind;
    list_append(&queue->events, &event->link);
    queue->count++;
    return event;
}

static void free_event(struct event *event) {
    buffer_free(&event->data);
    free(event);
}

static void drop_first(struct event_queue *queue) {
    struct event *event = first_of(queue);
    list_remove(&event->link);
    queue->bytes -= event->data.size;
    queue->count--;
    free_event(event);
}

/* The last event, if these bytes can join it. */
static struct event *joinable(const struct event_queue *queue, enum frame_kind kind, size_t size) {
    if (queue->count == 0)
        return NULL;
    struct event *last = CONTAINER_OF(queue->events.previous, struct event, link);
    return last->kind == kind && last->data.size + size <= AGENT_DATA_MAX ? last : NULL;
}

static struct event *publish(struct history *history, enum frame_kind kind) {
    struct event *event = push(&history->kept, kind);
    event->sequence = ++history->last_sequence;
    LIST_FOR_EACH (struct history_reader, reader, &history->readers, link)
        if (!reader->next)
            reader->next = event;
    return event;
}

static void publish_output(struct history *history, enum frame_kind kind, const char *data,
                           size_t size) {
    if (size == 0)
        return;
    struct event *event = joinable(&history->kept, kind, size);
    if (!event || event->sequence <= history->last_seen)
        event = publish(history, kind);
    buffer_append(&event->data, data, size);
    history->kept.bytes += size;
}

void tail_init(struct tail *tail, uint64_t capacity) {
    *tail = (struct tail){.capacity = capacity};
    list_init(&tail->queue.events);
}

void tail_free(struct tail *tail) {
    while (tail->queue.count > 0)
        drop_first(&tail->queue);
}

static void trim_tail(struct tail *tail, uint64_t capacity) {
    struct event_queue *queue = &tail->queue;
    while (queue->bytes > capacity || queue->count > EVENTS_MAX) {
        struct buffer *oldest = &first_of(queue)->data;
        size_t excess =
            queue->bytes > capacity ? MIN(queue->bytes - capacity, oldest->size) : oldest->size;
        excess += utf8_leftover(oldest->data + excess, oldest->size - excess);
        buffer_consume(oldest, excess);
        queue->bytes -= excess;
        tail->bytes_lost += excess;
        if (oldest->size == 0)
            drop_first(queue);
    }
}

void tail_add(struct tail *tail, enum frame_kind kind, const char *data, size_t size) {
    if (size == 0)
        return;
    struct event *event = joinable(&tail->queue, kind, size) ?: push(&tail->queue, kind);
    buffer_append(&event->data, data, size);
    tail->queue.bytes += size;
    trim_tail(tail, tail->capacity);
}

void history_init(struct history *history, uint64_t output_limit, const json_t *start) {
    *history = (struct history){
        .start = NEW(struct event),
        .last_sequence = 1,
        .allowance = output_limit,
    };
    *history->start = (struct event){.kind = FRAME_START, .sequence = 1};
    json_append(&history->start->data, start);
    list_init(&history->kept.events);
    tail_init(&history->tail, MIN(output_limit, AGENT_OUTPUT_TAIL));
    list_init(&history->readers);
}

void history_free(struct history *history) {
    free_event(history->start);
    while (history->kept.count > 0)
        drop_first(&history->kept);
    tail_free(&history->tail);
}

void history_add_output(struct history *history, enum frame_kind kind, const char *data,
                        size_t size) {
    if (size <= history->allowance) {
        history->allowance -= size;
        publish_output(history, kind, data, size);
        return;
    }
    size_t allowed = history->allowance - utf8_unfinished(data, history->allowance);
    history->allowance = 0;
    history->truncated = true;
    publish_output(history, kind, data, allowed);
    tail_add(&history->tail, kind, data + allowed, size - allowed);
}

void history_add_json(struct history *history, enum frame_kind kind, const json_t *value) {
    struct event *event = publish(history, kind);
    json_append(&event->data, value);
    history->kept.bytes += event->data.size;
}

static void publish_tail(struct history *history, struct tail *tail, bool has_gap) {
    AUTO_JSON json_t *gap =
        json_pack("{s:s, s:I}", "reason", "limit", "bytes", (json_int_t)tail->bytes_lost);
    if (has_gap)
        history_add_json(history, FRAME_GAP, gap);
    tail->bytes_lost = 0;
    for (; tail->queue.count > 0; drop_first(&tail->queue)) {
        const struct event *event = first_of(&tail->queue);
        publish_output(history, event->kind, event->data.data, event->data.size);
    }
}

void history_end_output(struct history *history) {
    if (history->truncated)
        publish_tail(history, &history->tail, true);
}

static bool has_news(const struct tail *tail) {
    return tail->queue.count > 0 || tail->bytes_lost > 0;
}

static void publish_within(struct history *history, struct tail *tail, uint64_t most) {
    trim_tail(tail, most);
    history->allowance -= tail->queue.bytes;
    publish_tail(history, tail, tail->bytes_lost > 0);
}

/* It leaves at least half of the limit to the exec's own output. */
void history_add_earlier(struct history *history, struct tail *earlier) {
    if (has_news(earlier))
        publish_within(history, earlier, history->allowance / 2);
}

void history_add_later(struct history *history, struct tail *later) {
    struct event_queue *kept = &history->kept;
    if (!has_news(later) || !list_is_empty(&history->readers))
        return;
    struct event *exit = CONTAINER_OF(kept->events.previous, struct event, link);
    list_remove(&exit->link);
    kept->count--;
    /* No output may join an event that came before the first exit. */
    history->last_seen = history->last_sequence;
    publish_within(history, later, history->allowance);
    publish(history, FRAME_EXIT)->data = exit->data;
    free(exit);
}

static bool is_surplus(const struct history *history, size_t window) {
    const struct event_queue *kept = &history->kept;
    return kept->count > 1 &&
           (kept->count > EVENTS_MAX || kept->bytes - first_of(kept)->data.size >= window);
}

static bool is_awaited(const struct history *history, const struct event *event) {
    LIST_FOR_EACH (struct history_reader, reader, &history->readers, link)
        if (reader->next == event)
            return true;
    return false;
}

void history_trim(struct history *history, size_t window) {
    while (is_surplus(history, window) && !is_awaited(history, first_of(&history->kept))) {
        history->last_dropped = first_of(&history->kept)->sequence;
        drop_first(&history->kept);
    }
}

bool history_is_congested(const struct history *history) {
    return is_surplus(history, AGENT_OUTPUT_WINDOW);
}

void history_attach(struct history *history, struct history_reader *reader, uint64_t after) {
    *reader = (struct history_reader){.position = MIN(after, history->last_sequence)};
    reader->next = first_of(&history->kept);
    while (reader->next && reader->next->sequence <= reader->position)
        reader->next = LIST_NEXT(&history->kept.events, reader->next, link);
    /* Whoever names an event has seen it. */
    history->last_seen = MAX(history->last_seen, reader->position);
    list_append(&history->readers, &reader->link);
}

void history_detach(struct history_reader *reader) {
    list_remove(&reader->link);
}

bool history_read(struct history *history, struct history_reader *reader, struct buffer *output) {
    static const char expired[] = "{\"reason\":\"expired\"}";
    const struct event *event = reader->position == 0 ? history->start : reader->next;
    if (!event)
        return false;

    struct frame frame = {event->kind, event->sequence, event->data.data, event->data.size};
    if (event != history->start && history->last_dropped > reader->position)
        frame = (struct frame){FRAME_GAP, history->last_dropped, expired, sizeof expired - 1};
    else if (event != history->start)
        reader->next = LIST_NEXT(&history->kept.events, reader->next, link);

    frame_append(output, &frame);
    reader->position = frame.sequence;
    history->last_seen = MAX(history->last_seen, frame.sequence);
    return true;
}
