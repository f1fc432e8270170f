#include "lib/event/scheduler.h"

enum {
    ACCOUNT_COST_FACTOR = 3,       /* one account may take a third of the time */
    HIGH_PRIORITY_COST_FACTOR = 2, /* all high-priority handlers together may take half */
    BURST_US = 10000,
    HISTORY_US = 200000,
};

/*
 * Leaky buckets, for each account and for all high-priority work. Each holds the time at which the
 * bucket will be empty.
 */
static uint64_t account_bucket_us[UINT16_MAX + 1], high_priority_bucket_us;
static uint64_t latest_us;
/* The account that most recently ran with high priority. */
static scheduler_account last_with_priority;

bool scheduler_has_priority(scheduler_account account)
{
    return account != 0 &&
           MAX(account_bucket_us[account], high_priority_bucket_us) < latest_us + BURST_US;
}

bool scheduler_should_yield(scheduler_account account)
{
    return account != last_with_priority && !scheduler_has_priority(account) &&
           latest_us < high_priority_bucket_us + HISTORY_US;
}

static void charge(uint64_t *bucket_us, uint64_t began_us, uint64_t cost_us)
{
    *bucket_us = MIN(MAX(*bucket_us, began_us) + cost_us, latest_us + HISTORY_US);
}

void scheduler_charge(scheduler_account account, bool had_priority, uint64_t began_us,
                      uint64_t ended_us)
{
    latest_us = ended_us;
    charge(&account_bucket_us[account], began_us, ACCOUNT_COST_FACTOR * (ended_us - began_us));
    if (!had_priority)
        return;
    charge(&high_priority_bucket_us, began_us, HIGH_PRIORITY_COST_FACTOR * (ended_us - began_us));
    last_with_priority = account;
}
