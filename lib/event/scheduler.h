/*
 * Fair scheduling in a busy event loop. Each account, which is a sandbox, is charged the time that
 * its handlers take. An account that uses little time has high priority: its events are handled
 * first. High-priority work has a common limit too, so busy accounts are never starved.
 */
#pragma once

#include "lib/base/macros.h"

/* Zero means no account. */
typedef uint16_t scheduler_account;

bool scheduler_has_priority(scheduler_account account);
/*
 * Whether this account is busy while others have lately had priority. If so, its handlers should
 * work in small batches.
 */
bool scheduler_should_yield(scheduler_account account);

/* Charges a handler's time to its account. Times are from the monotonic clock. */
void scheduler_charge(scheduler_account account, bool had_priority, uint64_t began_us,
                      uint64_t ended_us);
