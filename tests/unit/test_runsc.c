#include "isolation/gvisor/runsc.h"
#include "mayfly/vmm_protocol.h"
#include "support.h"

#define COMMON_FLAGS "  -file-access-mounts value\n  -ignore-cgroups\n  -overlay2 value\n"

static void the_best_platform_is_chosen_and_an_old_release_refused(void **unused) {
    struct failure failure;
    uint32_t flags;
    assert_int_equal(runsc_read_flags(COMMON_FLAGS "  -platform string\n ptrace (default), kvm",
                                      &flags, &failure),
                     0);
    assert_int_equal(flags, 0);
    assert_int_equal(runsc_read_flags(COMMON_FLAGS "  -platform string\n systrap (default), kvm",
                                      &flags, &failure),
                     0);
    assert_int_equal(flags, VMM_FLAG_SYSTRAP);
    assert_int_equal(runsc_read_flags("  -overlay\n  -platform string\n", &flags, &failure),
                     -ENOTSUP);
    assert_contains(failure.text, "no --overlay2");
}

UNIT_TESTS(TEST(the_best_platform_is_chosen_and_an_old_release_refused))
