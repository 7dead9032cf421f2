#include "lib/egress/http.h"
#include "support.h"

/* Feeds it in random pieces. Returns 1 for a whole request, 0 for part of one, or -EBADMSG. */
static int read_request(const char *text, size_t size, struct buffer *content) {
    AUTO_BUFFER struct buffer input = {0};
    struct http_body body;
    bool has_head = false;
    for (size_t fed = 0, step; fed < size; fed += step) {
        step = 1 + random_below(MIN(size - fed, 300));
        buffer_append(&input, text + fed, step);
        AUTO_HEAD struct http_head head = {0};
        ssize_t result = has_head ? 0 : http_head_take(&input, true, &head);
        if (result < 0 || (result > 0 && http_body_begin(&body, &head) < 0))
            return -EBADMSG;
        has_head |= result > 0;
        for (const char *piece; has_head && (result = http_body_take(&body, &input, &piece)) > 0;)
            buffer_append(content, piece, result);
        if (result < 0)
            return -EBADMSG;
    }
    return has_head && body.state == BODY_DONE;
}

static void chunks_of_any_size_give_back_their_content(void **unused) {
    for (int round = 0; round < 300; round++) {
        char data[4000];
        AUTO_BUFFER struct buffer text = {0}, content = {0};
        random_fill(data, sizeof data);
        buffer_printf(&text, "PUT / HTTP/1.1\r\ntransfer-encoding: Chunked\r\n\r\n");
        for (size_t done = 0, size; done < sizeof data; done += size)
            http_append_chunk(&text, data + done, size = 1 + random_below(sizeof data - done));
        buffer_printf(&text, "0;note\r\nTrailer: dropped\r\n\r\n");

        assert_int_equal(read_request(text.data, text.size, &content), 1);
        assert_int_equal(content.size, sizeof data);
        assert_memory_equal(content.data, data, sizeof data);
        text.data[random_below(100)] = (char)random_below(256);
        assert_true(read_request(text.data, random_below(text.size), &content) <= 1);
    }
}

static void what_two_servers_could_read_differently_is_refused(void **unused) {
    static const char *const endings[] = {
        "Content-Length: 1\r\nContent-Length: 1\r\n\r\n",
        "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        "Content-Length: +1\r\n\r\n",
        "Content-Length: a\r\n\r\n",
        "Content-Length: 18446744073709551616\r\n\r\n",
        "Transfer-Encoding: gzip, chunked\r\n\r\n",
        "Transfer-Encoding : chunked\r\n\r\n",
        "A: b\r\n folded\r\n\r\n",
        "A: b\rHost: c\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n0x1\r\n",
        "Transfer-Encoding: chunked\r\n\r\n1\na",
        "Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n",
    };
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        AUTO_BUFFER struct buffer text = {0}, content = {0};
        buffer_printf(&text, "POST / HTTP/1.1\r\n%s", endings[i]);
        if (read_request(text.data, text.size, &content) != -EBADMSG)
            fail_msg("%s is taken", endings[i]);
    }
}

UNIT_TESTS(TEST(chunks_of_any_size_give_back_their_content),
           TEST(what_two_servers_could_read_differently_is_refused))
