/* Tells when a threshold of the config's `alerts` is reached within its span of time. */
#pragma once

#include "lib/config/config.h"

/* Two spans, of which the older counts for as much as still lies within one span of now. */
struct window {
    uint64_t start_us, amount, previous_amount;
    uint64_t quiet_until_us;
};

/* Returns the amount within the span if an alert is due, and otherwise 0. */
uint64_t window_add(struct window *window, const struct threshold *threshold, uint64_t repeat_ms,
                    uint64_t time_us, uint64_t amount);
