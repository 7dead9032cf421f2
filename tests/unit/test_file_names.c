/* Files' names, which are bytes, as the API's text. */
#include "guest-agent/files/names.h"
#include "lib/allocate.h"
#include "lib/json.h"
#include "support.h"

static void every_name_that_is_shown_leads_back_to_its_bytes(void **unused) {
    static const char *const parts[] = {"a",    "F",    "C",      "0",       "ü",
                                        "\xfc", "\xe9", "\uFFFD", "\xef\xbf"};
    for (int round = 0; round < 20000; round++) {
        AUTO_BUFFER struct buffer name = {0};
        for (uint64_t i = 0, count = 1 + random_below(8); i < count; i++)
            buffer_printf(&name, "%s", parts[random_below(ARRAY_SIZE(parts))]);
        AUTO_JSON json_t *text = name_to_text(name.data);
        assert_non_null(text);
        AUTO_FREE char *again = name_from_text(json_string_value(text));
        assert_string_equal(again, name.data);
    }
}

static void code_page_437_is_read_to_its_last_character(void **unused) {
    AUTO_FREE char *name = name_from_code_page_437("M\x81ller \x80\xe1\xfe\xff");
    assert_string_equal(name, "Müller Çß■\u00a0");
}

UNIT_TESTS(TEST(every_name_that_is_shown_leads_back_to_its_bytes),
           TEST(code_page_437_is_read_to_its_last_character))
