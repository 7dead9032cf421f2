/* An exec's output, from the agent's history through frames to the core's events. */
#include <errno.h>
#include <string.h>

#include "core/http/server/exec_events.h"
#include "guest-agent/exec/history.h"
#include "lib/utf8.h"
#include "support.h"

struct listener {
    struct history_reader reader;
    struct exec_decoder decoder;
    struct buffer output;
    unsigned gaps;
};

static struct history history;

static void begin(uint64_t limit, struct listener *listener) {
    AUTO_JSON json_t *start = json_object();
    history_init(&history, limit, start);
    *listener = (struct listener){0};
    exec_decoder_init(&listener->decoder, "id", limit);
    history_attach(&history, &listener->reader, 0);
}

static void end(struct listener *listener) {
    history_detach(&listener->reader);
    history_free(&history);
    buffer_free(&listener->output);
}

static bool hear_one(struct listener *listener) {
    AUTO_BUFFER struct buffer wire = {0};
    struct frame frame;
    struct exec_event event;
    if (!history_read(&history, &listener->reader, &wire))
        return false;
    assert_int_equal(frame_take(&wire, AGENT_REPLY_MAX, &frame), 1);
    assert_true(exec_decode(&listener->decoder, &frame, &event));
    buffer_append(&listener->output, event.bytes, event.size);
    listener->gaps += event.kind == FRAME_GAP;
    json_decref(event.data);
    return true;
}

static void hear_all(struct listener *listener) {
    while (hear_one(listener)) {
    }
}

static void a_slow_reader_that_reconnects_gets_each_byte_once(void **unused) {
    static char written[6 * MIB];
    random_fill(written, sizeof written);
    struct listener listener;
    begin(GIB, &listener);

    unsigned stalls = 0;
    for (size_t done = 0; done < sizeof written;) {
        history_trim(&history, AGENT_OUTPUT_WINDOW);
        size_t size = 1 + random_below(MIN(sizeof written - done, AGENT_DATA_MAX));
        if (history_is_congested(&history)) {
            stalls++;
        } else {
            history_add_output(&history, FRAME_STDOUT + random_below(2), written + done, size);
            done += size;
        }
        assert_true(history.kept.bytes < AGENT_OUTPUT_WINDOW + 3 * AGENT_DATA_MAX);
        if (random_below(3) == 0)
            hear_one(&listener);
        if (random_below(10) == 0) {
            history_detach(&listener.reader);
            history_attach(&history, &listener.reader, listener.decoder.sequence);
        }
    }
    hear_all(&listener);

    assert_true(stalls > 0);
    assert_int_equal(listener.gaps, 0);
    assert_int_equal(listener.output.size, sizeof written);
    assert_memory_equal(listener.output.data, written, sizeof written);
    end(&listener);
}

static void a_limit_never_cuts_a_character(void **unused) {
    for (uint64_t limit = 0; limit < 40; limit++) {
        struct listener listener;
        begin(limit, &listener);
        for (int i = 0; i < 20; i++)
            history_add_output(&history, FRAME_STDOUT, "a€😀é", strlen("a€😀é"));
        history_end_output(&history);
        hear_all(&listener);

        assert_int_equal(listener.gaps, 1);
        assert_true(utf8_is_valid(listener.output.data, listener.output.size));
        assert_in_range(listener.output.size + 6, 2 * limit, 2 * limit + 6);
        end(&listener);
    }
}

static bool accepts(struct exec_decoder *decoder, enum frame_kind kind, uint64_t sequence,
                    const char *data) {
    struct exec_event event = {0};
    bool accepted =
        exec_decode(decoder, &(struct frame){kind, sequence, data, strlen(data)}, &event);
    json_decref(event.data);
    return accepted;
}

static void a_lying_agent_is_found_out(void **unused) {
    struct exec_decoder decoder;
    exec_decoder_init(&decoder, "id", 2);
    assert_true(accepts(&decoder, FRAME_STDOUT, 5, "abcd"));
    assert_false(accepts(&decoder, FRAME_STDOUT, 6, "past the limit and the tail"));
    assert_false(accepts(&decoder, FRAME_GAP, 5, "{}"));
    assert_false(accepts(&decoder, FRAME_DATA, 6, "{}"));
    assert_false(accepts(&decoder, FRAME_EXIT, 6, "[]"));
    assert_true(accepts(&decoder, FRAME_EXIT, 6, "{}"));
    assert_false(accepts(&decoder, FRAME_EXIT, 7, "{}"));
}

static void tiny_results_use_up_the_budget_too(void **unused) {
    struct exec_decoder decoder;
    exec_decoder_init(&decoder, "id", GIB);
    uint64_t count = 0;
    while (accepts(&decoder, FRAME_RESULT, count + 1, "{}"))
        count++;
    assert_in_range(count, 4096, 8192);
}

static void an_agent_cannot_claim_what_only_the_host_knows(void **unused) {
    const char *claim = "{\"exit_code\": 3, \"terminated\": \"abuse\", \"exec_id\": \"other\"}";
    struct exec_decoder decoder;
    struct exec_event event;
    exec_decoder_init(&decoder, "id", 2);
    assert_true(
        exec_decode(&decoder, &(struct frame){FRAME_EXIT, 1, claim, strlen(claim)}, &event));
    AUTO_JSON json_t *data = event.data;
    assert_int_equal(json_get_integer(data, "exit_code"), 3);
    assert_null(json_object_get(data, "terminated"));
    assert_null(json_object_get(data, "exec_id"));
}

static void frames_survive_any_cutting_and_oversized_ones_are_refused_at_once(void **unused) {
    static char data[3 * AGENT_DATA_MAX + 5];
    random_fill(data, sizeof data);
    AUTO_BUFFER struct buffer wire = {0};
    AUTO_BUFFER struct buffer arrived = {0};
    frame_append_data(&wire, data, sizeof data);

    struct frame frame;
    size_t done = 0;
    while (wire.size > 0) {
        size_t size = 1 + random_below(MIN(wire.size, 9999));
        buffer_append(&arrived, wire.data, size);
        buffer_consume(&wire, size);
        for (; frame_take(&arrived, 0, &frame) == 1; done += frame.size)
            assert_memory_equal(frame.data, data + done, frame.size);
    }
    assert_int_equal(done, sizeof data);

    struct frame_header huge = {.size = AGENT_DATA_MAX + 1, .kind = FRAME_STDOUT};
    buffer_append(&arrived, &huge, sizeof huge);
    assert_int_equal(frame_take(&arrived, AGENT_REPLY_MAX, &frame), -EBADMSG);
}

static void utf8_is_judged_as_jansson_judges_it_and_repairs_to_valid_text(void **unused) {
    static const char alphabet[] = "a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe2\xed\xf0\xf4\xf5";
    for (int round = 0; round < 100000; round++) {
        char text[5];
        size_t size = 1 + random_below(sizeof text);
        for (size_t i = 0; i < size; i++)
            text[i] = alphabet[random_below(sizeof alphabet - 1)];

        AUTO_JSON json_t *string = json_stringn(text, size);
        AUTO_BUFFER struct buffer repaired = {0};
        assert_int_equal(utf8_is_valid(text, size), string != NULL);
        assert_int_equal(utf8_repair(&repaired, text, size), string != NULL);
        assert_true(utf8_is_valid(repaired.data, repaired.size));
        if (string)
            assert_true(utf8_is_valid(text, size - 1 - utf8_unfinished(text, size - 1)));
    }
}

UNIT_TESTS(TEST(a_slow_reader_that_reconnects_gets_each_byte_once),
           TEST(a_limit_never_cuts_a_character), TEST(a_lying_agent_is_found_out),
           TEST(tiny_results_use_up_the_budget_too),
           TEST(an_agent_cannot_claim_what_only_the_host_knows),
           TEST(frames_survive_any_cutting_and_oversized_ones_are_refused_at_once),
           TEST(utf8_is_judged_as_jansson_judges_it_and_repairs_to_valid_text))
