#include "lib/audit/window.h"

uint64_t alert_window_add(struct alert_window *window, const struct alert_threshold *threshold,
                          uint64_t repeat_ms, uint64_t time_us, uint64_t amount)
{
    const uint64_t span_us = threshold->window_ms * 1000;

    if (amount == 0 || threshold->amount == 0)
        return 0;

    const uint64_t spans = (time_us - MIN(time_us, window->start_us)) / span_us;
    if (spans > 0 || window->start_us > time_us + span_us) {
        window->previous_amount = spans == 1 ? window->amount : 0;
        window->start_us = spans == 1 ? window->start_us + span_us : time_us;
        window->amount = 0;
    }
    window->amount = MIN(window->amount + amount, (uint64_t)INT64_MAX);

    const double elapsed_fraction =
        (double)(time_us - MIN(time_us, window->start_us)) / (double)span_us;
    const uint64_t total =
        window->amount + (uint64_t)((double)window->previous_amount * (1 - elapsed_fraction));
    if (total < threshold->amount || time_us < window->quiet_until_us)
        return 0;
    window->quiet_until_us = time_us + repeat_ms * 1000;
    return total;
}
