#include "core/fleet/seal.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/fleet/settings.h"
#include "lib/io.h"
#include "lib/text.h"
#include "support.h"

#define KEY "00112233445566778899AABBCCDDEEFF00112233445566778899aabbccddeeff"

static char key_path[] = "fleet.key";

static int check(const char *etcd, const char *url, const char *key, struct failure *failure) {
    static struct fleet_settings settings;
    static char nothing[] = "";
    struct fleet_files files = {0};
    AUTO_FREE char *endpoints = copy_string(etcd), *origin = copy_string(url);
    settings = (struct fleet_settings){endpoints,
                                       .url = origin,
                                       .key = key_path,
                                       .ca_file = nothing,
                                       .etcd_certificate = nothing,
                                       .etcd_key = nothing};
    assert_int_equal(replace_file(key_path, key, strlen(key), 0600), 0);
    int result = fleet_files_read(&settings, true, &files, failure);

    if (result == 0)
        fleet_adopt(&settings, &files);
    return result;
}

static void settings_are_taken_as_people_write_them(void **state) {
    struct failure failure;
    assert_int_equal(check("HTTPS://a:2379/, http://[::1]:2379", "http://h:1",
                           "\xef\xbb\xbf" KEY "\r\n", &failure),
                     0);
    AUTO_FREE char *endpoints = json_to_string(fleet_endpoints());
    assert_string_equal(endpoints, "[\"https://a:2379\",\"http://[::1]:2379\"]");
}

static void bad_settings_are_named(void **state) {
    static const char *const cases[][4] = {
        {"a:2379", "http://h:1", KEY, "[fleet] etcd"},
        {"http://a http://u:p@b", "http://h:1", KEY, "[fleet] etcd"},
        {",", "http://h:1", KEY, "[fleet] etcd"},
        {"http://a", "", KEY, "[fleet] url"},
        {"http://a", "http://h:1/v1", KEY, "[fleet] url"},
        {"http://a", "http://h:1", "", "expected a key"},
        {"http://a", "http://h:1", KEY "0", "expected a key"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct failure failure;
        assert_int_equal(check(cases[i][0], cases[i][1], cases[i][2], &failure), -EINVAL);
        assert_contains(failure.text, cases[i][3]);
    }
}

static void what_is_sealed_opens_only_whole_and_under_its_name(void **state) {
    struct failure failure;
    assert_int_equal(check("http://a", "http://h:1", KEY, &failure), 0);
    AUTO_JSON json_t *value = json_pack("{s:s}", "secret", "value");
    AUTO_FREE char *sealed = fleet_seal("one", value);
    AUTO_JSON json_t *opened = fleet_unseal("one", sealed);
    assert_true(json_equal(opened, value));
    assert_null(fleet_unseal("another", sealed));
    for (size_t i = 0; i + 4 < strlen(sealed); i++) {
        AUTO_FREE char *changed = copy_string(sealed);
        changed[i] = changed[i] == 'A' ? 'B' : 'A';
        assert_null(fleet_unseal("one", changed));
        changed[i] = '\0';
        assert_null(fleet_unseal("one", changed));
    }
}

UNIT_TESTS(TEST(settings_are_taken_as_people_write_them), TEST(bad_settings_are_named),
           TEST(what_is_sealed_opens_only_whole_and_under_its_name))
