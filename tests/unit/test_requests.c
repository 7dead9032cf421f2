/* Reading URLs, headers and bodies. */
#include "core/http/server/body.h"
#include "core/http/server/url.h"
#include "core/http/v1/execs.h"
#include "lib/byte_range.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "support.h"

static void a_route_matches_whole_segments(void **unused) {
    struct url_match match;
    assert_true(url_match("/v1/sessions", "/v1/sessions/", &match));
    assert_false(url_match("/v1/sessions", "/v1/sessionsx", &match));
    assert_false(url_match("/v1/sessions", "/v1/sessions/a", &match));
    assert_false(url_match("/v1/sessions/{id}", "/v1/sessions/", &match));
    assert_false(url_match("/v1/sessions", "", &match));

    assert_true(url_match("/s/{id}/files/{path*}", "/s/a%2Fb/files", &match));
    assert_int_equal(match.parameters[0].size, strlen("a%2Fb"));
    assert_int_equal(match.parameters[1].size, 0);
    assert_true(url_match("/s/{id}/files/{path*}", "/s/a/files/b/c/", &match));
    assert_string_equal(match.parameters[1].start, "b/c/");
    assert_false(url_match("/s/{id}/files/{path*}", "/s/a/filesb", &match));
}

static void decoding_undoes_any_mix_of_escapes(void **unused) {
    const char *name = "雪 +%/.txt";
    for (int round = 0; round < 1000; round++) {
        AUTO_BUFFER struct buffer encoded = {0};
        for (const char *byte = name; *byte; byte++) {
            if (*byte == '%' || random_below(2))
                buffer_printf(&encoded, "%%%02X", (unsigned char)*byte);
            else
                buffer_append(&encoded, byte, 1);
        }
        AUTO_FREE char *decoded = NULL;
        assert_null(url_decode(encoded.data, encoded.size, &decoded));
        assert_string_equal(decoded, name);
    }

    const char *bad[] = {"%", "a%4", "%g0", "%00", "%c3", "%-1"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_non_null(url_decode(bad[i], strlen(bad[i]), NULL));
}

static void only_one_sound_range_counts(void **unused) {
    struct byte_range range;
    assert_true(parse_range("Bytes=2-18446744073709551615", &range));
    assert_true(range.start == 2 && range.end == INT64_MAX);
    assert_true(parse_range("bytes=-3", &range) && range.start == -3);

    const char *bad[] = {"", "bytes=", "bytes=-", "bytes=3-2", "bytes=1-2,4-5", "lines=1-2"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_false(parse_range(bad[i], &range));
}

static void a_mangled_body_is_parsed_or_explained(void **unused) {
    static const char sound[] =
        "{\"argv\": [\"a\\\"[\"], \"env\": {\"A\": \"b\"}, \"timeout_s\": 1.5, \"cwd\": null}";
    unsigned accepted = 0;
    for (int round = 0; round < 20000; round++) {
        char text[sizeof sound];
        memcpy(text, sound, sizeof text);
        text[random_below(sizeof text - 1)] = sound[random_below(sizeof sound)];

        struct failure failure = {0};
        AUTO_JSON json_t *body = body_parse(text, sizeof text - 1, &failure);
        if (body && fields_check(exec_fields, body, &failure) == 0) {
            assert_true(json_is_string(json_array_get(json_object_get(body, "argv"), 0)));
            assert_null(json_object_get(body, "cwd"));
            accepted++;
        } else {
            assert_true(failure.error == -EINVAL && strlen(failure.text) > 0);
        }
    }
    assert_in_range(accepted, 100, 10000);
}

static void values_are_counted_before_they_are_built(void **unused) {
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "{\"a\": [0");
    for (int i = 1; i < BODY_VALUES_MAX; i++)
        buffer_printf(&text, ",0");
    buffer_printf(&text, "]}");

    struct failure failure;
    AUTO_JSON json_t *body = body_parse(text.data, text.size, &failure);
    assert_non_null(body);
    text.size -= 2;
    buffer_printf(&text, ",0]}");
    assert_null(body_parse(text.data, text.size, &failure));
    assert_int_equal(failure.error, -E2BIG);
}

UNIT_TESTS(TEST(a_route_matches_whole_segments), TEST(decoding_undoes_any_mix_of_escapes),
           TEST(only_one_sound_range_counts), TEST(a_mangled_body_is_parsed_or_explained),
           TEST(values_are_counted_before_they_are_built))
