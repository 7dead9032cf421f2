#include <string.h>

#include "core/daemon/config.h"
#include "lib/cleanup.h"
#include "support.h"

static struct config config;
static struct failure failure;

static int read_config(const char *text) {
    ini_file_free(&config_schema, &config);
    config_init(&config);
    close(make_file("my.conf", text, strlen(text)));
    return ini_file_read(&config_schema, &config, "my.conf", &failure);
}

static char *printed(void) {
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    ini_file_print(&config_schema, &config, file);
    fclose(file);
    return text;
}

static void a_file_as_people_save_it_works(void **unused) {
    assert_int_equal(
        read_config("\xef\xbb\xbf"
                    "Listen = \"[::1]:80\"\r\n\r\n[ Pool ]\r\n  min=\u00a03 # a few\r\n"
                    "\tbase_snapshots = Off\r\n[size.Big]\r\nmemory = 1.5 GB"),
        0);
    assert_string_equal(config.listen, "[::1]:80");
    assert_int_equal(config.sessions.pool_min, 3);
    assert_false(config.isolation.base_snapshots);
    assert_int_equal(size_find(&config.sessions, "big")->memory_bytes, 1536 * MIB);
    assert_int_equal(size_find(&config.sessions, "large")->vcpus, 4);
}

static void an_error_names_the_file_the_line_and_the_key(void **unused) {
    static const char *const cases[][2] = {
        {"\n[pool]\nmin = many\n", "my.conf:3: min: expected a whole number from 0 to 1024"},
        {"[pool]\nmin = 1\nMIN = 2\n", "my.conf:3: min: already set on line 2"},
        {"[pool]\nminimum = 1\n", "my.conf:2: minimum: unknown key; here the keys are warm, min"},
        {"[pool]\nlisten = 127.0.0.1:1\n", "my.conf:2: listen: belongs above the first section"},
        {"[pools]\nsize = 1\n", "my.conf:2: size: unknown section [pools]"},
        {"listen = example.org:80\n", "my.conf:1: listen: expected an address and a port"},
        {"state_dir = state\n", "my.conf:1: state_dir: expected an absolute path"},
        {"[size.tiny]\nmemory = 512\n", "my.conf:2: memory: expected a size in whole MiB"},
        {"[size.tiny]\nmemory = 129GiB\n", "from 128MiB to 128GiB, not \"129GiB\""},
        {"host = h1\nwhat\nhost = h2\n", "my.conf:2: expected \"key = value\""},
        {"isolation = docker", "my.conf:1: isolation: expected kvm, gvisor or auto"},
        {"[jail]\naccept_unenforced = cpu, all",
         "expected cpu, memory, processes, disk_rate or disk"},
        {"\xff\xfeh", "UTF-16"},
        {"[pool]\rmin = 3\r", "my.conf:1: lines must end with LF or CRLF"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(read_config(cases[i][0]), -EINVAL);
        assert_contains(failure.text, cases[i][1]);
    }
}

static void the_shipped_config_states_the_defaults(void **unused) {
    assert_int_equal(read_config(""), 0);
    AUTO_FREE char *defaults = printed();
    assert_int_equal(ini_file_read(&config_schema, &config, CONFIGS_DIR "/mayfly.conf", &failure),
                     0);
    AUTO_FREE char *shipped = printed();
    assert_string_equal(shipped, defaults);
}

static void a_mangled_config_is_refused_or_prints_as_it_reads(void **unused) {
    assert_int_equal(read_config(""), 0);
    AUTO_FREE char *defaults = printed();
    for (int round = 0; round < 1000; round++) {
        AUTO_FREE char *text = strdup(defaults);
        text[random_below(strlen(text))] = defaults[random_below(strlen(defaults))];
        if (read_config(text) < 0) {
            assert_contains(failure.text, "my.conf:");
            continue;
        }
        AUTO_FREE char *first = printed();
        assert_int_equal(read_config(first), 0);
        AUTO_FREE char *second = printed();
        assert_string_equal(first, second);
    }
}

UNIT_TESTS(TEST(a_file_as_people_save_it_works), TEST(an_error_names_the_file_the_line_and_the_key),
           TEST(the_shipped_config_states_the_defaults),
           TEST(a_mangled_config_is_refused_or_prints_as_it_reads))
