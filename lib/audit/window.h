/* A sliding-window counter that detects when a threshold in the config's `alerts` is reached. */
#pragma once

#include "lib/config/config.h"

/*
 * Totals for the current span and the previous one. The previous total is weighted by how much of
 * its span still lies inside the window.
 */
struct alert_window {
    uint64_t start_us, amount, previous_amount;
    uint64_t quiet_until_us;
};

/*
 * Adds `amount`. Returns the window's total if an alert is due, and otherwise 0. After an alert, no
 * other is due for `repeat_ms`.
 */
uint64_t alert_window_add(struct alert_window *window, const struct alert_threshold *threshold,
                          uint64_t repeat_ms, uint64_t time_us, uint64_t amount);
