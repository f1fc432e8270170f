/* The alerts that follow from a sandbox's records: so many of a kind within a span of time. */
#pragma once

#include "auditd/writer/log.h"
#include "lib/base/table.h"
#include "lib/ipc/message.h"

struct alerts {
    const struct settings *settings;
    struct table suspects;
};

/* For a record that has just been added. Any alert is added after it. */
void alerts_watch(struct alerts *alerts, struct log *log, uint64_t time_us,
                  const struct record_view *record);
