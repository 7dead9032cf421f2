#include <stdlib.h>
#include <string.h>

#include "cli/mcp/answer.h"
#include "core/http/server/connect_framing.h"
#include "support.h"

#define ROUNDS 2000

static void only_one_whole_message_is_unwrapped(void **state) {
    for (int round = 0; round < ROUNDS; round++) {
        char text[300] = {0};
        memset(text, 'x', random_below(sizeof text));
        AUTO_JSON json_t *message = json_pack("{s:s}", "text", text);
        AUTO_BUFFER struct buffer wire = {0};
        connect_append(&wire, json_incref(message));
        struct failure failure;

        struct buffer view = wire;
        assert_int_equal(connect_unwrap(&view, &failure), 0);
        AUTO_JSON json_t *read = json_loadb(view.data, view.size, 0, NULL);
        assert_true(json_equal(read, message));

        view = wire;
        view.size = random_below(wire.size);
        assert_int_equal(connect_unwrap(&view, &failure), -EINVAL);
        view = wire;
        view.data[random_below(5)] ^= (char)(1 + random_below(255));
        assert_int_equal(connect_unwrap(&view, &failure), -EINVAL);
    }
}

static void an_answer_keeps_its_start_and_its_end_however_it_arrives(void **state) {
    static const char *const characters[] = {"a", "\n", "\xc3\xa9", "\xf0\x9f\x90\x9b"};
    for (int round = 0; round < ROUNDS; round++) {
        AUTO_BUFFER struct buffer said = {0};
        for (uint64_t count = 1 + random_below(200); count > 0; count--)
            buffer_printf(&said, "%s", characters[random_below(ARRAY_SIZE(characters))]);
        size_t most = 40 + random_below(300);
        struct answer answer = {most};
        for (size_t place = 0, size; place < said.size; place += size)
            answer_add(&answer, said.data + place, size = 1 + random_below(said.size - place));

        AUTO_JSON json_t *result = answer_finish(&answer);
        const char *text =
            json_get_string(json_array_get(json_object_get(result, "content"), 0), "text");
        const char *note = strchr(text, '['), *tail = note ? strchr(note, ']') + 2 : NULL;
        assert_int_equal(note != NULL, said.size > most);
        if (!note) {
            assert_string_equal(text, said.data);
            continue;
        }
        size_t head = note - 1 - text;
        assert_memory_equal(text, said.data, head);
        assert_string_equal(tail, said.data + said.size - strlen(tail));
        assert_in_range(head + strlen(tail), most - 6, most);
        assert_int_equal(head + strtoul(note + 1, NULL, 10) + strlen(tail), said.size);
    }
}

UNIT_TESTS(TEST(only_one_whole_message_is_unwrapped),
           TEST(an_answer_keeps_its_start_and_its_end_however_it_arrives))
