#include "support.h"

#include <fcntl.h>

#include "lib/io.h"
#include "lib/json.h"

static unsigned short seed[3] = {1, 2, 3};

uint64_t random_below(uint64_t bound) {
    uint64_t high = (uint32_t)jrand48(seed), low = (uint32_t)jrand48(seed);
    return (high << 32 | low) % bound;
}

void random_fill(void *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)data)[i] = nrand48(seed) >> 8;
}

int make_file(const char *name, const void *data, size_t size) {
    int fd = open(name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_true(fd >= 0);
    assert_int_equal(write_all(fd, data, size), 0);
    return fd;
}

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part))
        assert_string_equal(text, part);
}

int run_unit_tests(int argc, char **argv, const struct CMUnitTest *tests, size_t count) {
    char scratch[] = "/var/tmp/unit-test-XXXXXX";
    if (!mkdtemp(scratch) || chdir(scratch) < 0)
        return EXIT_FAILURE;
    json_setup();
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failed = _cmocka_run_group_tests(program_invocation_short_name, tests, count, NULL, NULL);
    remove_tree(scratch);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
