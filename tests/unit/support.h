/* What every unit test has: cmocka, seeded random numbers, and a scratch folder to work in. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
/* mayfly has a function of that name. */
#undef fail
#undef fail_msg
#define fail_msg(...) (print_error(__VA_ARGS__), _fail(__FILE__, __LINE__))

#include "lib/cleanup.h"
#include "lib/macros.h"

/* The same sequence in every run. */
uint64_t random_below(uint64_t bound);
void random_fill(void *data, size_t size);

/* A file in the scratch folder, open for reading and writing. */
int make_file(const char *name, const void *data, size_t size);

void assert_contains(const char *text, const char *part);

/* An argument picks tests by name, with * as a wildcard. */
int run_unit_tests(int argc, char **argv, const struct CMUnitTest *tests, size_t count);

#define UNIT_TESTS(...)                                              \
    int main(int argc, char **argv) {                                \
        const struct CMUnitTest tests[] = {__VA_ARGS__};             \
        return run_unit_tests(argc, argv, tests, ARRAY_SIZE(tests)); \
    }
#define TEST(name) cmocka_unit_test(name)
