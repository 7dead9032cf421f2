#include "base/base64.h"
#include "egress/http.h"
#include "egress/mask.h"
#include "support.h"

#define SECRET "s3cr3t-s3cr3t-value"
#define COVER "[cover]"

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

static void mask_in_pieces(const struct buffer *text, struct buffer *output) {
    struct mask mask = {0};
    mask_add(&mask, SECRET, COVER);
    for (size_t done = 0, size; done < text->size; done += size)
        mask_apply(&mask, text->data + done, size = 1 + random_below(MIN(text->size - done, 30)),
                   false, output);
    mask_apply(&mask, "", 0, true, output);
    buffer_append(output, "", 1);
    mask_free(&mask);
}

static void a_secret_is_masked_however_the_stream_is_cut(void **unused) {
    static const char *const fillers[] = {"s3cr3t-", "s3cr3t-s3cr3t-valu", "\n", "s", "other "};
    for (int round = 0; round < 1000; round++) {
        AUTO_BUFFER struct buffer text = {0}, expected = {0}, output = {0};
        for (int i = 0; i < 12; i++) {
            const char *filler =
                random_below(3) ? fillers[random_below(ARRAY_SIZE(fillers))] : NULL;
            buffer_printf(&text, "%s", filler ?: SECRET);
            buffer_printf(&expected, "%s", filler ?: COVER);
        }
        mask_in_pieces(&text, &output);
        assert_string_equal(output.data, expected.data);
    }
}

static void a_secret_is_masked_within_base64(void **unused) {
    for (int shift = 0; shift < 6; shift++) {
        AUTO_BUFFER struct buffer plain = {0}, text = {0}, output = {0}, decoded = {0};
        buffer_printf(&plain, "%*s" SECRET " and more", shift, "");
        append_base64(&text, plain.data, plain.size);
        mask_in_pieces(&text, &output);
        assert_true(append_unbase64(&decoded, output.data));
        assert_null(memmem(decoded.data, decoded.size, "cr3t", 4));
        assert_non_null(memmem(decoded.data, decoded.size, "more", 4));
    }
}

/* Or a guest that steers the reply could guess the secret byte by byte. */
static void what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one(void **unused) {
    static const char *const guesses[] = {"> s3cr3t", "> s3cXXX"};
    for (size_t i = 0; i < ARRAY_SIZE(guesses); i++) {
        struct mask mask = {0};
        AUTO_BUFFER struct buffer output = {0};
        mask_add(&mask, SECRET, COVER);
        mask_apply(&mask, guesses[i], strlen(guesses[i]), false, &output);
        assert_int_equal(output.size, 2);
        mask_apply(&mask, "\n", 1, false, &output);
        assert_int_equal(output.size, strlen(guesses[i]) + 1);
        mask_free(&mask);
    }
}

UNIT_TESTS(TEST(chunks_of_any_size_give_back_their_content),
           TEST(what_two_servers_could_read_differently_is_refused),
           TEST(a_secret_is_masked_however_the_stream_is_cut),
           TEST(a_secret_is_masked_within_base64),
           TEST(what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one))
