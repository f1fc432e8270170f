/* Raises an alert when a sandbox produces too many records of one kind within a span of time. */
#pragma once

#include "auditd/writer/log.h"
#include "lib/base/table.h"
#include "lib/ipc/message.h"

struct alert_monitor {
    const struct settings *settings;
    struct table by_sandbox;
};

/* Call with each record after adding it to the log. Any alert is added to the log after it. */
void alert_monitor_observe(struct alert_monitor *alerts, struct audit_log *log, uint64_t time_us,
                           const struct record_view *record);
