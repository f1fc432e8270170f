#include "lib/base/share.h"

enum {
    EACH_PARTS = 3, /* an account may take a third of the time, */
    ALL_PARTS = 2,  /* and all that pass, half */
    BURST_US = 10000,
    MEMORY_US = 200000,
};

/* Each is the time by which what has been taken will have been earned. */
static uint64_t each_us[UINT16_MAX + 1], all_us;
static uint64_t latest_us;
/* Of the latest to pass. */
static share_account passer;

bool share_may_pass(share_account account)
{
    return account != 0 && MAX(each_us[account], all_us) < latest_us + BURST_US;
}

bool share_is_in_the_way(share_account account)
{
    return account != passer && !share_may_pass(account) && latest_us < all_us + MEMORY_US;
}

static void charge(uint64_t *earned_us, uint64_t began_us, uint64_t cost_us)
{
    *earned_us = MIN(MAX(*earned_us, began_us) + cost_us, latest_us + MEMORY_US);
}

void share_charge(share_account account, bool has_passed, uint64_t began_us, uint64_t ended_us)
{
    latest_us = ended_us;
    charge(&each_us[account], began_us, EACH_PARTS * (ended_us - began_us));
    if (!has_passed)
        return;
    charge(&all_us, began_us, ALL_PARTS * (ended_us - began_us));
    passer = account;
}
