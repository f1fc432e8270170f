/*
 * Limits the total bytes and the rate of a group of streams, with a token bucket for each
 * direction. A stream that runs out of tokens stops watching for that event until the limiter's
 * next tick, so the stream's owner needs no timer.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/list.h"
#include "lib/event/loop.h"

struct lane {
    uint64_t *total; /* bytes so far; the limiter's owner holds the counter */
    uint64_t limit;
    uint64_t rate; /* bytes per second, or 0 for no limit */
    uint64_t credit, refilled_ms;
};

struct meter {
    struct lane up, down;
    struct list waiting;
    struct timer tick;
};

/* One stream's link to a rate limiter. */
struct metering {
    struct meter *meter; /* NULL for an unlimited stream */
    struct watch *watch;
    struct list waiting;
    uint8_t wanted, blocked;
    bool faces_guest; /* writes count as downloads, and reads do not count */
    uint8_t spent;    /* the event that hit the byte limit, or 0 */
};

void meter_init(struct meter *limiter, struct event_base *loop, uint64_t *uploaded,
                uint64_t *downloaded);
void meter_stop(struct meter *limiter);

/*
 * Returns how many of `size` bytes may be transferred now. Fails with -EAGAIN at the rate limit,
 * and with -EDQUOT at the byte limit.
 */
MUST_CHECK ssize_t lane_ask(struct lane *bucket, size_t size);

/*
 * The same for one stream, where `event` is WATCH_READ or WATCH_WRITE. After -EAGAIN, that event is
 * blocked until the next tick.
 */
MUST_CHECK ssize_t metering_ask(struct metering *throttle, unsigned event, size_t size);
/* Counts bytes that were transferred. */
void throttle_consume(struct metering *throttle, unsigned event, size_t size);
/* Like watch_want(), but leaves out the blocked events until the next tick. */
void throttle_want(struct metering *throttle, unsigned wanted);
void throttle_detach(struct metering *throttle);
