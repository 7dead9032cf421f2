/* Reading times, and keeping to rates. */
#include "lib/bucket.h"
#include "support.h"

static void a_time_reads_as_it_was_written(void **unused) {
    for (int round = 0; round < 10000; round++) {
        uint64_t time = random_below(100 * 365) * DAY + random_below(86400) * SECOND +
                        random_below(SECOND),
                 read;
        assert_true(parse_time(format_exact_time(time).text, &read));
        assert_int_equal(read, time);
    }
}

static void every_spelling_of_a_time_is_the_same_time(void **unused) {
    static const char *const same[] = {"2027-01-01",
                                       "2027-01-01t00:00:00z",
                                       "2027-01-01 05:30:00+05:30",
                                       "2027-01-01T01:00:00 01:00",
                                       "2026-12-31T16:00:00.0000009-08:00",
                                       "2026-12-31T23:59:60Z"};
    static const char *const bad[] = {"",
                                      "tomorrow",
                                      "2027-02-30",
                                      "2027-01-01T",
                                      "2027-01-01T00:00:00",
                                      "2027-01-01T24:00:00Z",
                                      "2027-01-01T00:00:00Zx",
                                      "2027-01-01T00:00:00+1"};
    uint64_t time;
    for (size_t i = 0; i < ARRAY_SIZE(same); i++)
        assert_true(parse_time(same[i], &time) && time == 1798761600 * SECOND);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_false(parse_time(bad[i], &time));
}

static void a_bucket_gives_its_rate_and_one_seconds_burst(void **unused) {
    for (int round = 0; round < 200; round++) {
        struct bucket bucket = {0};
        uint64_t rate = 1 + random_below(300), began = HOUR + random_below(HOUR), taken = 0;
        while (bucket_try(&bucket, began, (double)rate) == 0)
            taken++;
        assert_int_equal(taken, rate);

        for (uint64_t now = began; now <= began + 3 * SECOND;) {
            uint64_t wait = bucket_try(&bucket, now, (double)rate);
            taken += wait == 0;
            now += wait;
        }
        assert_in_range(taken, 4 * rate - 1, 4 * rate);
    }
}

UNIT_TESTS(TEST(a_time_reads_as_it_was_written), TEST(every_spelling_of_a_time_is_the_same_time),
           TEST(a_bucket_gives_its_rate_and_one_seconds_burst))
