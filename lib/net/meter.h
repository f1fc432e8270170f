/*
 * Limits on how much, and how fast, a group of streams may move. A stream that has to wait for the
 * rate is deaf to that event until the meter's next tick, so its owner needs no timer of its own.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/list.h"
#include "lib/base/loop.h"

struct lane {
    uint64_t *total; /* kept by the meter's owner */
    uint64_t limit;
    uint64_t rate; /* in bytes a second; 0 for any */
    uint64_t credit, refilled_ms;
};

struct meter {
    struct lane up, down;
    struct list waiting;
    struct timer tick;
};

/* One stream's part in it. */
struct metering {
    struct meter *meter; /* NULL if there is none */
    struct watch *watch;
    struct list waiting;
    uint8_t wanted, blocked;
    bool faces_guest; /* then what it writes is a download, and what it reads does not count */
    uint8_t spent;    /* the event that met the limit */
};

void meter_init(struct meter *limiter, struct event_base *loop, uint64_t *uploaded,
                uint64_t *downloaded);
void meter_stop(struct meter *limiter);

/* How many of `size` bytes may be moved now. Fails with -EAGAIN for the rate, -EDQUOT for the
 * limit. */
MUST_CHECK ssize_t lane_ask(struct lane *bucket, size_t size);

/* The same for one stream. `event` is WATCH_READ or WATCH_WRITE. */
MUST_CHECK ssize_t metering_ask(struct metering *throttle, unsigned event, size_t size);
void throttle_consume(struct metering *throttle, unsigned event, size_t size);
void throttle_want(struct metering *throttle, unsigned wanted);
void throttle_detach(struct metering *throttle);
