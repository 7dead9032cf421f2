/* The limits on what guests send, each just under and just over. */
#include "base/frame.h"
#include "egress/http.h"
#include "support.h"

static void repeat(struct buffer *text, const char *piece, size_t times) {
    while (times-- > 0)
        buffer_append(text, piece, strlen(piece));
}

static int take_frame(enum frame_kind kind, size_t size) {
    AUTO_BUFFER struct buffer text = {0}, data = {0};
    struct frame frame;
    repeat(&data, " ", size);
    frame_append(&text, &(struct frame){kind, .data = data.data, .size = size});
    return frame_take(&text, AGENT_REPLY_MAX, &frame);
}

static bool parses(const char *opening, const char *middle, const char *closing, size_t times) {
    AUTO_BUFFER struct buffer text = {0};
    repeat(&text, "{\"a\":[", 1);
    repeat(&text, opening, times);
    repeat(&text, middle, 1);
    repeat(&text, closing, times);
    repeat(&text, "]}", 1);
    AUTO_JSON json_t *value = frame_json(&(struct frame){.data = text.data, .size = text.size});
    return value != NULL;
}

static void an_agents_frames(void **unused) {
    for (size_t over = 0; over < 2; over++) {
        assert_int_equal(take_frame(FRAME_DATA, 64 * KIB + over), over ? -EBADMSG : 1);
        assert_int_equal(take_frame(FRAME_REPLY, MIB + over), over ? -EBADMSG : 1);
        assert_int_equal(parses("[", "0", "]", 32 - 2 + over), !over);
        assert_int_equal(parses("0,", "0", "", 250000 - 1 + over), !over);
        assert_int_equal(parses("[],", "0", "", 25000 - 2 + over), !over);
    }
}

static int take_head(size_t fields, size_t size) {
    AUTO_BUFFER struct buffer text = {0};
    AUTO_HEAD struct http_head head;
    repeat(&text, "GET / HTTP/1.1", 1);
    repeat(&text, "\r\nA: b", fields);
    repeat(&text, "b", size - text.size - strlen("\r\n\r\n"));
    repeat(&text, "\r\n\r\n", 1);
    return http_head_take(&text, true, &head);
}

static void an_http_head(void **unused) {
    assert_int_equal(take_head(200, 64 * KIB), 1);
    assert_true(take_head(201, 64 * KIB) < 0);
    assert_true(take_head(200, 64 * KIB + 1) < 0);
}

UNIT_TESTS(TEST(an_agents_frames), TEST(an_http_head))
