#include "lib/audit/window.h"

#include "tests/unit/unit.h"

#define SECOND_US 1000000ULL

static const struct alert_threshold ten_a_minute = {10, 60000};

static uint64_t add(struct alert_window *window, uint64_t second, uint64_t amount)
{
    return alert_window_add(window, &ten_a_minute, 600000, (1000 + second) * SECOND_US, amount);
}

TEST(a_steady_rate_below_the_threshold_never_reaches_it)
{
    struct alert_window window = {0};

    for (uint64_t second = 0; second < 3600; second += 8)
        assert_int_equal(add(&window, second, 1), 0);
}

TEST(a_burst_across_two_spans_alerts_once)
{
    struct alert_window window = {0};

    assert_int_equal(add(&window, 0, 1), 0);
    assert_int_equal(add(&window, 59, 6), 0);
    assert_int_equal(add(&window, 61, 6), 12);
    assert_int_equal(add(&window, 62, 50), 0);
    assert_int_equal(add(&window, 700, 10), 10);
}
