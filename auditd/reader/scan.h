/* Long work for one client, done in steps and sent as a chunked HTTP response at its own pace. */
#pragma once

#include "lib/base/list.h"
#include "lib/ipc/message.h"
#include "lib/net/stream.h"

struct scans {
    struct event_base *loop;
    const struct settings *settings;
    int directory, trust;
    struct list all;
    size_t count;
};

enum scan_progress {
    SCAN_DONE,
    SCAN_GOES_ON,
    SCAN_CAUGHT_UP, /* until the log grows */
};

struct scan;

struct scan_calls {
    /* Returns enum scan_progress. After a failure the client sees a response that is not whole. */
    int (*step)(struct scan *scan, struct buffer *out);
    void (*release)(struct scan *scan); /* also frees it */
};

/* Embedded in the work's own struct. */
struct scan {
    struct list link;
    struct scans *scans;
    const struct scan_calls *calls;
    struct stream client;
    struct timer stall;
    struct buffer output;
    enum scan_progress progress;
};

bool scans_have_room(const struct scans *scans);

/* Takes the client's socket, on which nothing has been written yet. */
void scan_start(struct scan *scan, struct scans *scans, const struct scan_calls *calls, int client,
                const char *content_type);

/* The log has grown: those who follow it read on. */
void scans_wake(struct scans *scans);
