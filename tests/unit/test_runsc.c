#include "core/sandbox/gvisor/runsc.h"
#include "support.h"

static void a_release_is_known_by_its_date(void **unused) {
    static const char *const versions[] = {
        "runsc version release-20270104.0\nspec: 1.2.1\n",
        "runsc version 0.0~20270104.0\n",
        "runsc version release-20270104.0-41-g123456789abc\n",
    };
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
        struct failure failure;
        uint64_t release = 0;
        assert_int_equal(runsc_read_release(versions[i], &release, &failure), 0);
        assert_int_equal(release, 20270104);
    }
}

static void one_that_is_old_or_has_no_date_is_refused_with_the_remedy(void **unused) {
    static const char *const versions[] = {"runsc version 0.0~20221219.0\nspec: 1.0.2-dev\n",
                                           "runsc version VERSION_MISSING\n", ""};
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
        struct failure failure;
        assert_int_equal(runsc_read_release(versions[i], &(uint64_t){0}, &failure), -ENOTSUP);
        assert_contains(failure.text, "Install the package mayfly-runsc");
    }
}

UNIT_TESTS(TEST(a_release_is_known_by_its_date),
           TEST(one_that_is_old_or_has_no_date_is_refused_with_the_remedy))
