/* Long work for one client, done in steps and sent as a chunked HTTP response at its own pace. */
#pragma once

#include "lib/base/list.h"
#include "lib/ipc/message.h"
#include "lib/net/stream.h"

enum {
    SCAN_LANES = 64
};

struct scans {
    struct event_base *loop;
    const struct settings *settings;
    int directory, trust;
    struct list all;
    size_t count;
    /* Those that wait for a step, by the hash of their tenant. The lanes take turns. */
    struct list lanes[SCAN_LANES];
    size_t turn;
    struct timer work;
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
    struct list link, waiting;
    struct list *lane;
    struct scans *scans;
    const struct scan_calls *calls;
    struct stream client;
    struct timer stall;
    struct buffer output;
    enum scan_progress progress;
};

/* The caller has set the members up to `trust`. */
void scans_start(struct scans *scans);
bool scans_have_room(const struct scans *scans);

/* Takes the client's socket, on which nothing has been written yet. */
void scan_start(struct scan *scan, struct scans *scans, const struct scan_calls *calls, int client,
                const char *tenant, const char *content_type);

/* The log has grown: those who follow it read on. */
void scans_wake(struct scans *scans);
