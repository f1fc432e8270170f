#include "control/vm/alerts.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/space.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

static void alert(const struct sandbox *sandbox, enum reason reason, const char *detail)
{
    struct record record;

    record_begin_alert(&record, &sandbox->link.identity, reason, detail);
    recorder_note(&sandbox->control->worker.recorder, &record);
}

void alerts_note_load(struct sandbox *sandbox, const struct load_message *load)
{
    static const enum reason reasons[GAUGE_COUNT] = {REASON_CPU_PRESSURE, REASON_MEMORY_PRESSURE,
                                                     REASON_DISK_PRESSURE};
    const struct alert_settings *settings = &control_config(sandbox->control)->alerts;
    const uint64_t now_ms = clock_now_ms();
    char detail[80];

    for (enum gauge gauge = 0; gauge < GAUGE_COUNT && !sandbox->is_spare; gauge++) {
        const struct threshold *threshold = &settings->pressures[gauge];
        struct pressure *pressure = &sandbox->vm->pressures[gauge];
        if (threshold->amount == 0 || load->percents[gauge] < threshold->amount)
            pressure->since_ms = 0;
        else if (pressure->since_ms == 0)
            pressure->since_ms = now_ms;
        if (pressure->since_ms == 0 || now_ms < pressure->since_ms + threshold->span_ms ||
            now_ms < pressure->quiet_until_ms)
            continue;
        pressure->quiet_until_ms = now_ms + settings->repeat_ms;
        TEXT_FORMAT(detail, "%u%% now, and high for %s", MIN(load->percents[gauge], 100U),
                    units_format_duration(now_ms - pressure->since_ms).text);
        alert(sandbox, reasons[gauge], detail);
    }
}

void alerts_check_age(struct sandbox *sandbox, uint64_t now_us)
{
    const uint64_t limit_ms = control_config(sandbox->control)->alerts.long_run_ms;
    const uint64_t age_ms = (now_us - MIN(now_us, sandbox->created_us)) / 1000;
    struct vm *vm = sandbox->vm;

    if (limit_ms == 0 || age_ms < limit_ms || vm->is_overlong || sandbox->is_spare ||
        vm->report.state != VM_READY)
        return;
    vm->is_overlong = true;
    alert(sandbox, REASON_LONG_RUN, units_format_duration(age_ms).text);
}

void alerts_check_disk(struct control *control)
{
    const struct disk_space space = space_measure(control->worker.home);
    struct record record;
    char detail[128];

    if (!space_is_low(&space) || clock_now_ms() < control->disk_alert_due_ms)
        return;
    control->disk_alert_due_ms = clock_now_ms() + control_config(control)->alerts.repeat_ms;
    TEXT_FORMAT(detail, "%s of %s is available", units_format_size(space.available).text,
                units_format_size(space.size).text);
    log_line("%s: %s", reason_describe(REASON_DISK_LOW)->meaning, detail);
    record_begin_alert(&record, NULL, REASON_DISK_LOW, detail);
    recorder_note(&control->worker.recorder, &record);
}
