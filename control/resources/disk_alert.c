#include "control/resources/disk_alert.h"

#include "lib/base/clock.h"
#include "lib/formats/units.h"
#include "lib/storage/space.h"

void disk_alert_check(struct disk_alert *alert, struct control_process *process)
{
    const struct disk_space space = space_measure(process->worker.home);
    char detail[128];

    if (!space_is_low(&space) || clock_now_ms() < alert->quiet_until_ms)
        return;
    alert->quiet_until_ms = clock_now_ms() + control_config(process)->alerts.repeat_ms;
    TEXT_FORMAT(detail, "%s of %s is available", units_format_size(space.available).text,
                units_format_size(space.size).text);
    control_log_alert(process, NULL, REASON_DISK_LOW, detail);
}
