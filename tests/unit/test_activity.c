#include "core/session/activity.h"
#include "lib/clock.h"
#include "support.h"

static bool grows(struct activity *activity, uint64_t bytes) {
    uint64_t now = activity->sampled_at + 10 * MILLISECOND;
    activity_note(activity, now, &(struct usage){.memory_bytes = bytes}, false);
    return activity->grew_at == now;
}

static void growth_is_seen_however_small_its_steps(void **unused) {
    for (uint64_t step = 4 * KIB; step <= 256 * KIB; step *= 2) {
        struct activity activity = {0};
        assert_true(grows(&activity, 20 * MIB));
        for (uint64_t added = step; added <= MIB; added += step)
            assert_int_equal(grows(&activity, 20 * MIB + added), added % (256 * KIB) == 0);
    }
}

static void a_wobble_is_no_growth_but_a_rise_after_a_fall_is(void **unused) {
    struct activity activity = {0};
    grows(&activity, 20 * MIB);
    for (uint64_t i = 0; i < 100; i++)
        assert_false(grows(&activity, 20 * MIB + i % 2 * 128 * KIB));
    assert_false(grows(&activity, 10 * MIB));
    assert_true(grows(&activity, 11 * MIB));
}

UNIT_TESTS(TEST(growth_is_seen_however_small_its_steps),
           TEST(a_wobble_is_no_growth_but_a_rise_after_a_fall_is))
