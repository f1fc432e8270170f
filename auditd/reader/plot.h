/*
 * A time series of traffic with a fixed number of steps. The step doubles when time runs past them.
 */
#pragma once

#include "lib/formats/json.h"

enum {
    PLOT_STEPS = 120
};

enum plot_series {
    SERIES_CONTACTS,
    SERIES_DENIALS,
    SERIES_BYTES_UP,
    SERIES_BYTES_DOWN,
    SERIES_COUNT,
};

/* A zeroed plot is empty. */
struct traffic_plot {
    uint64_t start_us, step_us;
    size_t step_count;
    uint64_t amounts[SERIES_COUNT][PLOT_STEPS];
};

/* Spreads `amount` evenly over the `duration_us` that ended at `time_us`. */
void plot_add(struct traffic_plot *plot, enum plot_series series, uint64_t time_us,
              uint64_t duration_us, uint64_t amount);

json_t *plot_describe(const struct traffic_plot *plot);
