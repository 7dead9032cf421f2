#include "lib/address.h"
#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/rules.h"
#include "lib/text.h"
#include "support.h"

static struct address parsed(const char *prefix, const char *text) {
    AUTO_FREE char *whole = format_string("%s%s", prefix, text);
    struct address address;
    assert_true(address_parse(whole, &address));
    return address;
}

static void assert_class(const char *list, bool is_public, bool is_metadata) {
    static const char *const spellings[] = {"", "::ffff:", "64:ff9b::"};
    AUTO_FREE char *copy = copy_string(list);
    for (char *rest = copy, *text; (text = strsep(&rest, " "));) {
        for (size_t i = 0; i < (strchr(text, ':') ? 1 : ARRAY_SIZE(spellings)); i++) {
            struct address address = parsed(spellings[i], text);
            if (address_is_public(&address) != is_public ||
                address_is_metadata(&address) != is_metadata)
                fail_msg("%s%s is in the wrong class", spellings[i], text);
        }
    }
}

static void addresses_have_one_class_in_every_spelling(void **unused) {
    assert_class("169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 "
                 "fd00:ec2::254 fe80::1",
                 false, true);
    assert_class("0.0.0.0 127.0.0.1 127.255.255.255 10.0.0.0 172.16.0.0 172.31.255.255 192.168.1.1 "
                 "100.64.0.1 198.18.0.1 198.19.255.2 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 "
                 "fc00::1 ff02::1 fec0::1 2002:a9fe:a9fe:: 2001:0:1::1 64:ff9b:1::1",
                 false, false);
    assert_class("9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.128.0.0 169.255.0.0 "
                 "223.255.255.255 203.0.113.1 2001:db8::1",
                 true, false);
}

static void a_range_has_the_addresses_that_share_its_prefix(void **unused) {
    for (int round = 0; round < 2000; round++) {
        struct range range = {.bits = random_below(129)}, again;
        random_fill(&range.start, sizeof range.start);
        assert_true(range_parse(range_format(&range).text, &again));
        struct address other = range.start;
        unsigned bit = random_below(128);
        other.bytes[bit / 8] ^= 0x80 >> bit % 8;
        assert_int_equal(range_has(&again, &other), bit >= range.bits);
    }
}

static void an_address_in_disguise_is_no_host(void **unused) {
    static const char *const disguises[] = {"2130706433", "0x7f.1", "127.1",   "0177.0.0.1",
                                            "0x7f000001", "a..b",   "a.test.", "a b"};
    for (size_t i = 0; i < ARRAY_SIZE(disguises); i++)
        assert_false(host_is_plain(disguises[i]));
    assert_true(host_is_plain("1password.test") && host_is_plain("203.0.113.1"));
}

static void a_wildcard_is_below_its_domain_and_a_bare_rule_is_the_webs_ports(void **unused) {
    AUTO_JSON json_t *rules = json_pack("[s, s]", "*.a.test", "b.test:22");
    assert_non_null(host_rules_match(rules, "x.y.a.test", 443));
    assert_non_null(host_rules_match(rules, "x.a.test", 80));
    assert_non_null(host_rules_match(rules, "b.test", 22));
    assert_null(host_rules_match(rules, "a.test", 443));
    assert_null(host_rules_match(rules, "xa.test", 443));
    assert_null(host_rules_match(rules, "x.a.test.c", 443));
    assert_null(host_rules_match(rules, "x.a.test", 22));
    assert_null(host_rules_match(rules, "b.test", 443));
}

static json_t *random_rule(void) {
    static const char *const hosts[] = {"*", "*.t", "*.a.t", "*.b.a.t", "a.t", "b.a.t", "ba.t"};
    static const char *const ports[] = {"", ":80", ":443", ":22"};
    return json_sprintf("%s%s", hosts[random_below(ARRAY_SIZE(hosts))],
                        ports[random_below(ARRAY_SIZE(ports))]);
}

static void a_list_covers_a_rule_just_if_it_allows_all_that_the_rule_does(void **unused) {
    static const char *const hosts[] = {"a.t", "b.a.t", "ba.t", "z.t", "z.a.t", "z.b.a.t", "z"};
    static const unsigned ports[] = {80, 443, 22};
    for (int round = 0; round < 5000; round++) {
        AUTO_JSON json_t *list =
            json_pack("[o, o, o]", random_rule(), random_rule(), random_rule());
        AUTO_JSON json_t *one = json_pack("[o]", random_rule());
        bool allows_all = true;
        for (size_t i = 0; i < ARRAY_SIZE(hosts) * ARRAY_SIZE(ports); i++) {
            const char *host = hosts[i / ARRAY_SIZE(ports)];
            unsigned port = ports[i % ARRAY_SIZE(ports)];
            allows_all &= !host_rules_match(one, host, port) || host_rules_match(list, host, port);
        }
        assert_int_equal(host_rules_cover(list, json_string_value(json_array_get(one, 0))),
                         allows_all);
    }
}

static void a_path_rule_cannot_be_walked_out_of(void **unused) {
    static const char *const inside[] = {"/v1", "/v1/", "/v1/a%2Fb?x=/../", "/repo-a"};
    static const char *const outside[] = {"/v10",       "/v1/../x",  "/v1/..",     "/v1/%2E%2e/x",
                                          "/v1/..%2fx", "/v1/..;/x", "/v1\\..\\x", "/v1/%252e/x",
                                          "//v1",       "/V1",       "*",          "/"};
    AUTO_JSON json_t *limits = json_pack("{s:[s, s]}", "paths", "/v1", "/repo-*");
    for (size_t i = 0; i < ARRAY_SIZE(inside); i++)
        assert_null(request_rules_check(limits, "GET", inside[i]));
    for (size_t i = 0; i < ARRAY_SIZE(outside); i++)
        assert_non_null(request_rules_check(limits, "GET", outside[i]));
}

static void a_url_has_one_destination_or_none(void **unused) {
    static const char *const unclear[] = {"ftp://a.test/",         "https://a.test@b.test/",
                                          "https://a.test:1@b/",   "https://a.test\\@b.test/",
                                          "https://a.test:65536/", "https://a.test:/",
                                          "https://a%2etest/",     "https://0x7f.1/",
                                          "https://a.test/\r\n",   "https:///a.test"};
    char host[HOST_CHARS_MAX + 1];
    for (size_t i = 0; i < ARRAY_SIZE(unclear); i++)
        assert_int_equal(url_destination(unclear[i], host), 0);
    assert_int_equal(url_destination("HTTPS://A.test?@b.test:1/", host), 443);
    assert_string_equal(host, "a.test");
    assert_true(url_is_confidential("http://127.0.0.1:8200"));
    assert_false(url_is_confidential("http://127.0.0.1.a.test/"));
}

UNIT_TESTS(TEST(a_url_has_one_destination_or_none),
           TEST(addresses_have_one_class_in_every_spelling),
           TEST(a_range_has_the_addresses_that_share_its_prefix),
           TEST(an_address_in_disguise_is_no_host),
           TEST(a_wildcard_is_below_its_domain_and_a_bare_rule_is_the_webs_ports),
           TEST(a_list_covers_a_rule_just_if_it_allows_all_that_the_rule_does),
           TEST(a_path_rule_cannot_be_walked_out_of))
