#include "core/session/demand.h"
#include "lib/clock.h"
#include "support.h"

static void a_pool_follows_the_arrival_rate_within_its_bounds(void **unused) {
    struct demand demand = {0};
    uint64_t now = HOUR;
    assert_int_equal(demand_target(&demand, now, 0, 16), 0);
    assert_int_equal(demand_target(&demand, now, 2, 16), 2);
    assert_int_equal(demand_target(&demand, now, 2, 0), 0);

    demand_note_refill(&demand, 30 * MILLISECOND);
    demand_note_arrival(&demand, now);
    assert_int_equal(demand_target(&demand, now, 0, 16), 1);

    for (int i = 0; i < 6000; i++)
        demand_note_arrival(&demand, now += 10 * MILLISECOND);
    assert_in_range(demand_target(&demand, now, 2, 16), 9, 10);
    assert_int_equal(demand_target(&demand, now, 2, 4), 4);
    assert_int_equal(demand_target(&demand, now + HOUR, 0, 16), 0);
}

static void demand_is_heavy_only_while_creates_keep_the_hosts_cpus_busy(void **unused) {
    struct demand demand = {0};
    demand_note_arrival(&demand, HOUR);
    assert_false(demand_is_heavy(&demand, HOUR, 1));
    const uint64_t now = HOUR + 20 * MILLISECOND;
    demand_note_arrival(&demand, now);
    assert_true(demand_is_heavy(&demand, now, 2));
    assert_false(demand_is_heavy(&demand, now, 64));
    assert_false(demand_is_heavy(&demand, now + SECOND, 2));
}

UNIT_TESTS(TEST(a_pool_follows_the_arrival_rate_within_its_bounds),
           TEST(demand_is_heavy_only_while_creates_keep_the_hosts_cpus_busy))
