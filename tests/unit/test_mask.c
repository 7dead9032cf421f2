/* Masking a secret in a reply, in whatever form and whichever part it comes. */
#include "lib/base64.h"
#include "lib/egress/mask.h"
#include "lib/egress/masked_range.h"
#include "support.h"

#define SECRET "s3cr3t-s3cr3t-value"
/* Every encoder has something to escape in it. */
#define AWKWARD "k/e+y=\"q\" <a&b>\\%41~~~???"
#define COVER "[cover]"

static void mask_in_pieces(const char *secret, const struct buffer *text, struct buffer *output) {
    struct mask mask = {0};
    mask_add(&mask, secret, COVER);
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
        mask_in_pieces(SECRET, &text, &output);
        assert_string_equal(output.data, expected.data);
    }
}

static void a_secret_is_masked_within_base64(void **unused) {
    for (int shift = 0; shift < 6; shift++) {
        AUTO_BUFFER struct buffer plain = {0}, text = {0}, output = {0}, decoded = {0};
        buffer_printf(&plain, "%*s" SECRET " and more", shift, "");
        append_base64(&text, plain.data, plain.size);
        mask_in_pieces(SECRET, &text, &output);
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

/* Encoders differ in what they escape, so any byte may be. */
static void a_secret_is_masked_through_escapes(void **unused) {
    static const char *const forms[] = {"\\u%04x", "\\u%04X", "%%%02X",   "%%%02x",
                                        "&#%d;",   "&#x%x;",  "%%25%02X", "\\\\u%04x"};
    for (int round = 0; round < 2000; round++) {
        AUTO_BUFFER struct buffer text = {0}, output = {0};
        const char *form = forms[round % ARRAY_SIZE(forms)];
        buffer_printf(&text, "before ");
        for (const char *byte = AWKWARD; *byte; byte++) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
            buffer_printf(&text, strchr("\\%&", *byte) || random_below(2) ? form : "%c", *byte);
#pragma GCC diagnostic pop
        }
        buffer_printf(&text, " after");
        mask_in_pieces(AWKWARD, &text, &output);
        assert_string_equal(output.data, "before " COVER " after");
    }
}

static void a_secret_is_masked_as_the_usual_encoders_write_it(void **unused) {
    static const char *const echoes[] = {
        "k\\/e+y=\\\"q\\\" <a&b>\\\\%41~~~???",
        "k/e+y=\\\\\\\"q\\\\\\\" <a&b>\\\\\\\\%41~~~???",
        "k%2Fe%2By%3D%22q%22+%3Ca%26b%3E%5C%2541~~~%3F%3F%3F",
        "k/e+y=&quot;q&quot; &lt;a&amp;b&gt;\\%41~~~???",
    };
    for (size_t i = 0; i < ARRAY_SIZE(echoes); i++) {
        AUTO_BUFFER struct buffer text = {0}, output = {0};
        buffer_printf(&text, "%s", echoes[i]);
        mask_in_pieces(AWKWARD, &text, &output);
        assert_string_equal(output.data, COVER);
    }
}

static void a_secret_is_masked_within_base64url(void **unused) {
    for (int shift = 0; shift < 3; shift++) {
        AUTO_BUFFER struct buffer plain = {0}, text = {0}, output = {0};
        buffer_printf(&plain, "%*s%s and more", shift, "", AWKWARD);
        append_base64(&text, plain.data, plain.size);
        assert_non_null(strpbrk(text.data, "+/"));
        for (char *digit; (digit = strpbrk(text.data, "+/"));)
            *digit = *digit == '+' ? '-' : '_';
        mask_in_pieces(AWKWARD, &text, &output);
        assert_null(memmem(output.data, output.size, text.data + 8, 16));
    }
}

/* The server is played here, and sends what it is asked for. */
static void any_range_is_that_part_of_the_masked_whole(void **unused) {
    char whole[2000];
    for (int round = 0; round < 2000; round++) {
        size_t place = random_below(sizeof whole - strlen(SECRET));
        size_t first =
            round % 2 ? place + random_below(strlen(SECRET)) : random_below(sizeof whole);
        size_t last = first + random_below(MIN(sizeof whole - first, round % 4 < 2 ? 5 : 900));
        memset(whole, '.', sizeof whole);
        memcpy(whole + place, SECRET, sizeof SECRET - 1);

        struct mask mask = {.keeps_size = true};
        struct masked_range range;
        struct byte_range sent;
        AUTO_BUFFER struct buffer given = {0}, asked = {0}, told = {0}, body = {0};
        mask_add(&mask, SECRET, COVER);
        buffer_printf(&given, "bytes=%zu-%zu", first, last);
        assert_true(masked_range_ask(&range, given.data, &mask, &asked));
        assert_true(parse_range(asked.data, &sent));
        sent.end = MIN(sent.end, (int64_t)sizeof whole);
        buffer_printf(&told, "bytes %ld-%ld/%zu", sent.start, sent.end - 1, sizeof whole);
        assert_int_equal(masked_range_accept(&range, told.data), 0);
        mask_apply(&mask, whole + sent.start, sent.end - sent.start, true, &body);
        masked_range_cut(&range, &body);

        memset(whole + place, 'x', strlen(SECRET));
        assert_int_equal(body.size, last + 1 - first);
        assert_memory_equal(body.data, whole + first, body.size);
        mask_free(&mask);
    }
}

static void a_part_that_could_begin_within_a_secret_is_refused(void **unused) {
    struct mask mask = {0};
    struct masked_range range;
    AUTO_BUFFER struct buffer asked = {0};
    mask_add(&mask, SECRET, COVER);
    assert_true(masked_range_ask(&range, "bytes=5000-5003", &mask, &asked));
    assert_int_equal(masked_range_accept(&range, "bytes 5000-5003/9000"), -EBADMSG);
    assert_int_equal(masked_range_accept(&range, NULL), -EBADMSG);
    assert_int_equal(masked_range_accept(&range, "bytes 4500-4899/4900"), -ERANGE);
    mask_free(&mask);
}

UNIT_TESTS(TEST(a_secret_is_masked_however_the_stream_is_cut),
           TEST(a_secret_is_masked_within_base64),
           TEST(what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one),
           TEST(a_secret_is_masked_through_escapes),
           TEST(a_secret_is_masked_as_the_usual_encoders_write_it),
           TEST(a_secret_is_masked_within_base64url),
           TEST(any_range_is_that_part_of_the_masked_whole),
           TEST(a_part_that_could_begin_within_a_secret_is_refused))
