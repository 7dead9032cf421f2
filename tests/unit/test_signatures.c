#include <string.h>
#include <unistd.h>

#include "core/session/signatures.h"
#include "support.h"

static struct failure failure;

static json_t *read_signatures(const char *text) {
    close(make_file("signs", text, strlen(text)));
    return signatures_read("signs", &failure);
}

static void a_miner_is_known_only_where_it_would_run(void **unused) {
    static const char *const mining[][2] = {
        {"./xmrig", "xmrig"},
        {"cd /tmp && A=1 nohup '/opt/XMRig-6.2' -t 4 &", "xmrig"},
        {"python3 cpuminer.py", "cpuminer"},
        {"./a --url=STRATUM+tcp://10.0.0.1:3333", "stratum+tcp://"},
        {"./a -o me@eu.Pool.SupportXMR.com:443", "supportxmr.com"},
        {"true\nour-miner", "our-miner"},
    };
    static const char *const honest[] = {
        "",
        "grep -r xmrig /src",
        "python3 xmrig_detector.py",
        "make # then xmrig",
        "NAME=xmrig make",
        "python3 data_mining.py",
        "curl notsupportxmr.com",
        "ls /opt/xmrig/",
        "./xmrigs",
    };
    signatures_adopt(read_signatures("\xef\xbb\xbf# ours\r\n\r\n  Our-Miner  # seen twice\r\n"));
    for (size_t i = 0; i < ARRAY_SIZE(mining); i++)
        assert_string_equal(signature_in_command(mining[i][0]) ?: "none", mining[i][1]);
    for (size_t i = 0; i < ARRAY_SIZE(honest); i++)
        assert_string_equal(signature_in_command(honest[i]) ?: "none", "none");
}

static void a_bad_line_is_named(void **unused) {
    assert_null(read_signatures("fine\nhttps://pool.example/\n"));
    assert_contains(failure.text, "signs:2:");
}

static void no_command_is_too_odd_to_search(void **unused) {
    static const char alphabet[] = "xmrig.-/ ;&'\"#=:\n\xe9";
    signatures_adopt(read_signatures(""));
    for (int round = 0; round < 3000; round++) {
        char command[700] = "";
        for (size_t i = 0, size = random_below(sizeof command); i < size; i++)
            command[i] = alphabet[random_below(round % 2 ? sizeof alphabet - 1 : 7)];
        assert_true(!signature_in_command(command) || strstr(command, "xmrig"));
    }
}

UNIT_TESTS(TEST(a_miner_is_known_only_where_it_would_run), TEST(a_bad_line_is_named),
           TEST(no_command_is_too_odd_to_search))
