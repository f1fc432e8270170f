/*
 * Who goes first in a busy loop. Each account, which is a sandbox, is charged the time that its
 * handlers take. While it takes little, its events pass those of the others. Those that pass have
 * a common limit too, so the rest always get their turn.
 */
#pragma once

#include "lib/base/macros.h"

/* Zero is no account. */
typedef uint16_t share_account;

bool share_may_pass(share_account account);
/* Whether it may not while others lately have, so that it should work in small steps. */
bool share_is_in_the_way(share_account account);

/* `has_passed` is whether the handler went first. Times are from a monotonic clock. */
void share_charge(share_account account, bool has_passed, uint64_t began_us, uint64_t ended_us);
