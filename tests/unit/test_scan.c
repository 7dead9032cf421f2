#include "jailed/importer/scan.h"
#include "support.h"

/* Credentials are put together here, so that no scanner takes this file for a leak. */
#define RANDOM_36 "aB3dE6gH9jK2mN5pQ7sT4vW8yZ1cF0hJ3kL6"
#define PEM_START             \
    "-----BEGIN RSA PRIVATE " \
    "KEY-----"

static size_t count_in(const char *path, const char *text) {
    AUTO_JSON json_t *findings = json_array();
    scan_text(path, text, findings);
    return json_array_size(findings);
}

static void credentials_are_found_however_they_are_saved(void **unused) {
    assert_int_equal(count_in("/a", "token: 'gh"
                                    "p_" RANDOM_36 "'"),
                     1);
    assert_int_equal(count_in("/a", PEM_START "\r\n" RANDOM_36 RANDOM_36), 1);
    assert_int_equal(count_in("/a", "{\"key\": \"" PEM_START "\\n" RANDOM_36 RANDOM_36), 1);
    assert_int_equal(count_in("/a", "id=AK"
                                    "IABCDEFGHJKLMNPQRS"),
                     1);
    assert_int_equal(count_in("/root/.netrc", "machine a login b password c"), 1);
    assert_int_equal(count_in("/root/.npmrc", "//a/:_authToken=" RANDOM_36), 1);
}

static void examples_and_pictures_are_no_findings(void **unused) {
    assert_int_equal(count_in("/a", "gh"
                                    "p_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"),
                     0);
    assert_int_equal(count_in("/a", PEM_START "\nXXXX\n"), 0);
    assert_int_equal(count_in("/a", "AK"
                                    "IAIOSFODNN7EXAMPLE"),
                     0);
    assert_int_equal(count_in("/doc", "machine a login b password c"), 0);
    assert_int_equal(count_in("/root/.npmrc", "//a/:_authToken=${TOKEN}"), 0);
    assert_int_equal(count_in("/a.html", "iVBORw0AI"
                                         "za" RANDOM_36),
                     0);
}

static void a_variable_is_judged_by_its_name_and_its_value(void **unused) {
    AUTO_JSON json_t *findings = json_array();
    AUTO_JSON json_t *env =
        json_pack("{s:s, s:s, s:s, s:s, s:s, s:s}", "INDEX", "https://me:pw@a.test/", "my_api_key",
                  "123456", "PROXY", "http://a.test:80/@b", "TOKEN_FILE", "x", "USE_TOKEN", "false",
                  "GPG_KEY", RANDOM_36);
    scan_environment(env, findings);
    assert_int_equal(json_array_size(findings), 2);
    assert_string_equal(json_get_string(json_array_get(findings, 1), "place"), "env:my_api_key");
}

UNIT_TESTS(TEST(credentials_are_found_however_they_are_saved),
           TEST(examples_and_pictures_are_no_findings),
           TEST(a_variable_is_judged_by_its_name_and_its_value))
