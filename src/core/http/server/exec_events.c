#include "core/http/server/exec_events.h"

#include <signal.h>
#include <stdio.h>

#include "core/session/network/decision.h"
#include "core/session/network/traffic.h"
#include "lib/base64.h"
#include "lib/clock.h"
#include "lib/text.h"
#include "lib/utf8.h"

#define BUNDLE_TYPES_MAX 16

static const char *const event_names[FRAME_KIND_COUNT] = {
    [FRAME_START] = "start",   [FRAME_STDOUT] = "stdout", [FRAME_STDERR] = "stderr",
    [FRAME_RESULT] = "result", [FRAME_ERROR] = "error",   [FRAME_GAP] = "gap",
    [FRAME_EXIT] = "exit",
};

void exec_decoder_init(struct exec_decoder *decoder, const char *exec_id, uint64_t output_limit) {
    *decoder = (struct exec_decoder){
        .output_left = output_limit + MIN(output_limit, AGENT_OUTPUT_TAIL),
        .results_left = AGENT_RESULTS_MAX,
    };
    snprintf(decoder->exec_id, sizeof decoder->exec_id, "%s", exec_id);
}

bool is_exec_id(const char *text) {
    return text && strlen(text) == EXEC_ID_CAPACITY - 1 && has_only(text, LOWER_CASE_AND_DIGITS);
}

static bool spend(uint64_t *budget, size_t size) {
    if (size > *budget)
        return false;
    *budget -= size;
    return true;
}

static json_t *signal_name(int64_t signal) {
    if (signal <= 0 || signal >= NSIG)
        return json_null();
    const char *name = sigabbrev_np((int)signal);
    return name ? json_string(name) : json_sprintf("%ld", signal);
}

static json_t *artifacts_of(const json_t *told) {
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(json_array_size(told), AGENT_ARTIFACTS_MAX); i++)
        json_array_append_new(
            list,
            json_pack("{s:s, s:I}", "path", json_get_string(json_array_get(told, i), "path") ?: "",
                      "size", (json_int_t)json_get_integer(json_array_get(told, i), "size")));
    return list;
}

static json_t *refusals_of(json_t *told) {
    json_t *list = json_array(), *reason;
    const char *destination;
    json_object_foreach (told, destination, reason) {
        const struct objection *objection = objection_named(json_string_value(reason));
        if (objection && objection->why && json_array_size(list) < AGENT_REFUSED_MAX &&
            strlen(destination) < sizeof(struct destination_text) &&
            has_only(destination, LOWER_CASE_AND_DIGITS "-_.:"))
            json_array_append_new(list,
                                  json_pack("{s:s, s:s, s:s}", "destination", destination, "reason",
                                            objection->reason, "detail", objection->why));
    }
    return list;
}

static json_t *exit_data(const json_t *told) {
    json_t *data =
        json_pack("{s:I, s:o, s:b, s:b, s:b, s:I, s:I}", "exit_code",
                  (json_int_t)(json_get_integer(told, "exit_code") & UINT8_MAX), "signal",
                  signal_name(json_get_integer(told, "signal")), "timed_out",
                  json_get_bool(told, "timed_out"), "oom_killed", json_get_bool(told, "oom_killed"),
                  "truncated", json_get_bool(told, "truncated"), "duration_ms",
                  (json_int_t)json_get_integer(told, "duration_ms"), "cpu_ms",
                  (json_int_t)json_get_integer(told, "cpu_ms"));
    if (json_object_get(told, "artifacts"))
        json_object_set_new(data, "artifacts", artifacts_of(json_object_get(told, "artifacts")));
    if (json_object_get(told, "refused"))
        json_object_set_new(data, "refused", refusals_of(json_object_get(told, "refused")));
    static const char *const notices[] = {"context_restarted", "artifacts_truncated", "not_run"};
    for (size_t i = 0; i < ARRAY_SIZE(notices); i++)
        if (json_get_bool(told, notices[i]))
            json_object_set_new(data, notices[i], json_true());
    return data;
}

static json_t *result_data(const json_t *told) {
    json_t *bundle = json_object(), *value;
    const char *type;
    json_object_foreach (json_object_get(told, "data"), type, value)
        if (json_is_string(value) && json_object_size(bundle) < BUNDLE_TYPES_MAX)
            json_object_set(bundle, type, value);
    return json_pack("{s:o}", "data", bundle);
}

static json_t *event_data(const struct exec_decoder *decoder, enum frame_kind kind,
                          const json_t *told) {
    switch (kind) {
    case FRAME_START:
        return json_pack("{s:s, s:I}", "exec_id", decoder->exec_id, "pid",
                         (json_int_t)json_get_integer(told, "pid"));
    case FRAME_RESULT:
        return result_data(told);
    case FRAME_ERROR:
        return json_pack("{s:s, s:s, s:s}", "name", json_get_string(told, "name") ?: "", "value",
                         json_get_string(told, "value") ?: "", "traceback",
                         json_get_string(told, "traceback") ?: "");
    case FRAME_GAP:
        return equal(json_get_string(told, "reason"), "limit")
                   ? json_pack("{s:s, s:I}", "reason", "limit", "bytes",
                               (json_int_t)json_get_integer(told, "bytes"))
                   : json_pack("{s:s}", "reason", "expired");
    default:
        return exit_data(told);
    }
}

bool exec_decode(struct exec_decoder *decoder, const struct frame *frame,
                 struct exec_event *ret_event) {
    if (!event_names[frame->kind] || decoder->has_exited || frame->sequence <= decoder->sequence ||
        frame->sequence > INT64_MAX)
        return false;

    struct exec_event event = {frame->kind, frame->sequence};
    if (frame->kind == FRAME_STDOUT || frame->kind == FRAME_STDERR) {
        if (frame->size == 0 || !spend(&decoder->output_left, frame->size))
            return false;
        event.bytes = frame->data;
        event.size = frame->size;
    } else {
        AUTO_JSON json_t *told = spend(&decoder->results_left, frame->size + AGENT_EVENT_COST)
                                     ? frame_json(frame)
                                     : NULL;
        if (!told)
            return false;
        event.data = event_data(decoder, frame->kind, told);
        event.cell = json_get_integer(told, "cell") & INT32_MAX;
        event.is_value = json_get_bool(told, "is_value");
    }
    decoder->sequence = frame->sequence;
    decoder->has_exited = frame->kind == FRAME_EXIT;
    *ret_event = event;
    return true;
}

struct exec_event exec_event_terminated(struct exec_decoder *decoder, const char *reason,
                                        const char *cause, uint64_t duration) {
    AUTO_JSON json_t *killed =
        json_pack("{s:i, s:i, s:I}", "exit_code", 128 + SIGKILL, "signal", SIGKILL, "duration_ms",
                  (json_int_t)(duration / MILLISECOND));
    struct exec_event event = {FRAME_EXIT, ++decoder->sequence, exit_data(killed)};
    json_object_set_new(event.data, "terminated", json_string(reason));
    json_object_set_new(event.data, "cause", json_string(cause));
    decoder->has_exited = true;
    return event;
}

void exec_event_format(const struct exec_event *event, struct buffer *text) {
    buffer_printf(text, "id: %lu\nevent: %s\ndata: ", event->sequence, event_names[event->kind]);
    if (event->data) {
        json_append(text, event->data);
    } else if (utf8_is_valid(event->bytes, event->size)) {
        AUTO_JSON json_t *data =
            json_pack("{s:o}", "text", json_stringn_nocheck(event->bytes, event->size));
        json_append(text, data);
    } else {
        buffer_printf(text, "{\"base64\":\"");
        append_base64(text, event->bytes, event->size);
        buffer_printf(text, "\"}");
    }
    buffer_printf(text, "\n\n");
}
