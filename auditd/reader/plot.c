#include "auditd/reader/plot.h"

#include "lib/base/clock.h"

#define FIRST_STEP_US 1000000

static void double_steps(struct traffic_plot *plot)
{
    for (enum plot_series series = 0; series < SERIES_COUNT; series++) {
        uint64_t *amounts = plot->amounts[series];
        for (size_t i = 0; i < PLOT_STEPS; i++)
            amounts[i] = 2 * i < PLOT_STEPS ? amounts[2 * i] + amounts[2 * i + 1] : 0;
    }
    plot->step_us *= 2;
    plot->step_count = (plot->step_count + 1) / 2;
}

static size_t step_of(const struct traffic_plot *plot, uint64_t time_us)
{
    return (size_t)((time_us - MIN(time_us, plot->start_us)) / plot->step_us);
}

void plot_add(struct traffic_plot *plot, enum plot_series series, uint64_t time_us,
              uint64_t duration_us, uint64_t amount)
{
    if (plot->step_us == 0) {
        plot->step_us = FIRST_STEP_US;
        plot->start_us = time_us - time_us % FIRST_STEP_US;
    }
    while (step_of(plot, time_us) >= PLOT_STEPS)
        double_steps(plot);

    const size_t last = step_of(plot, time_us);
    plot->step_count = MAX(plot->step_count, last + 1);
    for (size_t step = step_of(plot, time_us - MIN(time_us, duration_us)); step <= last; step++) {
        const uint64_t portion = amount / (last - step + 1);
        plot->amounts[series][step] += portion;
        amount -= portion;
    }
}

json_t *plot_describe(const struct traffic_plot *plot)
{
    static const char *const names[SERIES_COUNT] = {"contacts", "denials", "bytes_up",
                                                    "bytes_down"};
    json_t *result =
        json_pack("{ss? sI}", "start", plot->step_us ? timestamp_format(plot->start_us).text : NULL,
                  "step_ms", (json_int_t)(plot->step_us / 1000));

    for (enum plot_series series = 0; series < SERIES_COUNT; series++) {
        json_t *amounts = json_array();
        for (size_t i = 0; i < plot->step_count; i++)
            json_array_append_new(amounts, json_integer((json_int_t)plot->amounts[series][i]));
        json_object_set_new(result, names[series], amounts);
    }
    return result;
}
