/* One client's pass through the log, sent as a chunked HTTP response at the client's own pace. */
#pragma once

#include "auditd/reader/filter.h"
#include "lib/base/list.h"
#include "lib/base/loop.h"

struct scans {
    struct event_base *loop;
    int directory;
    struct list all;
    size_t count;
};

/* Takes the client's socket, on which nothing has been written yet. */
void scan_start(struct scans *scans, const struct query_message *query, int client);

/* The log has grown: those who follow it read on. */
void scans_wake(struct scans *scans);
