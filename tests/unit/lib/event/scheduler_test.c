#include "lib/event/scheduler.h"

#include "tests/unit/unit.h"

static uint64_t now_us = 1000000;

/* Returns whether it went first. */
static bool work(scheduler_account account, uint64_t cost_us)
{
    const bool passes = scheduler_has_priority(account);

    scheduler_charge(account, passes, now_us, now_us + cost_us);
    now_us += cost_us;
    return passes;
}

TEST(a_light_account_passes_a_flood_which_is_forgiven_when_it_stops)
{
    for (unsigned turn = 0; turn < 1000; turn++) {
        const bool has_flood_passed = work(1, 900);
        assert_true(turn < 10 || (!has_flood_passed && work(2, 100)));
    }
    assert_true(scheduler_should_yield(1) && !scheduler_should_yield(2));
    for (unsigned turn = 0; turn < 1000; turn++)
        work(1, 900);
    assert_false(scheduler_should_yield(1));
    now_us += 200000;
    work(2, 100);
    assert_true(scheduler_has_priority(1));
    assert_false(scheduler_has_priority(0));
}

TEST(many_light_accounts_leave_half_of_the_time_to_the_rest)
{
    unsigned passed = 0;

    for (unsigned turn = 0; turn < 100000; turn++)
        passed += work((scheduler_account)(100 + turn % 2000), 100);
    assert_in_range(passed, 49000, 51000);
}
