#include "lib/net/rate_limiter.h"

#include "tests/unit/unit.h"

/* The rate is so low that the time the test takes adds no tokens that matter. */
TEST(two_limiters_with_one_total_share_the_rate)
{
    uint64_t total = MIB;
    const struct rate_bucket full = {
        .total = &total, .limit = UINT64_MAX, .rate = 1, .tokens = 4 * KIB};
    struct rate_limiter draining = {.up = full}, serving = {.up = full};
    struct throttle sender = {.limiter = &draining};

    assert_int_equal(rate_bucket_available(&serving.up, 2 * KIB), 2 * KIB);
    assert_int_equal(throttle_available(&sender, WATCH_WRITE, KIB), KIB);
    throttle_consume(&sender, WATCH_WRITE, KIB);
    assert_int_equal(rate_bucket_available(&draining.up, 2 * KIB), 2 * KIB);
    assert_int_equal(rate_bucket_available(&serving.up, 2 * KIB), 2 * KIB);
    throttle_consume(&sender, WATCH_WRITE, 2 * KIB);
    assert_int_equal(rate_bucket_available(&serving.up, 2 * KIB), -EAGAIN);
}
