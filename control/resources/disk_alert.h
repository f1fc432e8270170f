/* The alert that the gateway's own disk is nearly full. */
#pragma once

#include "control/base/process.h"

struct disk_alert {
    uint64_t quiet_until_ms;
};

/* Call this on each tick. */
void disk_alert_check(struct disk_alert *alert, struct control_process *process);
