#include "control/vm/alerts.h"

#include "lib/formats/units.h"

void vm_alerts_check_load(struct vm *vm, const struct load_message *load)
{
    static const enum reason reasons[VM_RESOURCE_COUNT] = {
        REASON_CPU_PRESSURE, REASON_MEMORY_PRESSURE, REASON_DISK_PRESSURE};
    const struct alert_settings *settings = &control_config(vm->set->process)->alerts;
    const uint64_t now_ms = clock_now_ms();
    char detail[80];

    for (enum vm_resource gauge = 0; gauge < VM_RESOURCE_COUNT && !vm->spec.is_spare; gauge++) {
        const struct alert_threshold *threshold = &settings->resources[gauge];
        struct vm_pressure *pressure = &vm->alerts.pressures[gauge];
        if (threshold->amount == 0 || load->percents[gauge] < threshold->amount)
            pressure->since_ms = 0;
        else if (pressure->since_ms == 0)
            pressure->since_ms = now_ms;
        if (pressure->since_ms == 0 || now_ms < pressure->since_ms + threshold->window_ms ||
            now_ms < pressure->quiet_until_ms)
            continue;
        pressure->quiet_until_ms = now_ms + settings->repeat_ms;
        TEXT_FORMAT(detail, "%u%% now, and high for %s", MIN(load->percents[gauge], 100U),
                    units_format_duration(now_ms - pressure->since_ms).text);
        control_record_alert(vm->set->process, &vm->link->identity, reasons[gauge], detail);
    }
}

void vm_alerts_check_age(struct vm *vm, uint64_t age_ms)
{
    const uint64_t limit_ms = control_config(vm->set->process)->alerts.long_run_ms;

    if (limit_ms == 0 || age_ms < limit_ms || vm->alerts.has_reported_long_run ||
        vm->spec.is_spare || vm->report.state != VM_READY)
        return;
    vm->alerts.has_reported_long_run = true;
    control_record_alert(vm->set->process, &vm->link->identity, REASON_LONG_RUN,
                         units_format_duration(age_ms).text);
}
