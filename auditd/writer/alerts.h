/* The alerts that follow from a sandbox's records: so many of a kind within a span of time. */
#pragma once

#include "auditd/writer/log.h"
#include "lib/base/table.h"
#include "lib/ipc/message.h"

struct alert_monitor {
    const struct settings *settings;
    struct table by_sandbox;
};

/* For a record that has just been added. Any alert is added after it. */
void alert_monitor_observe(struct alert_monitor *alerts, struct audit_log *log, uint64_t time_us,
                           const struct record_view *record);
