/*
 * Limits the total bytes and the rate of a group of streams, with a token bucket for each
 * direction. A stream that runs out of tokens stops watching for that event until the limiter's
 * next tick, so the stream's owner needs no timer.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/list.h"
#include "lib/event/loop.h"

struct rate_bucket {
    uint64_t *total; /* bytes so far; the limiter's owner holds the counter */
    uint64_t limit;
    uint64_t rate; /* bytes per second, or 0 for no limit */
    uint64_t tokens, refilled_ms;
    /* During a take-over, another process adds to `total` too. Its bytes use up tokens here. */
    uint64_t total_seen, debt;
};

struct rate_limiter {
    struct rate_bucket up, down;
    struct list waiting;
    struct timer tick;
};

/* One stream's link to a rate limiter. */
struct throttle {
    struct rate_limiter *limiter; /* NULL for an unlimited stream */
    struct watch *watch;
    struct list waiting;
    uint8_t wanted, blocked;
    bool faces_guest;    /* writes count as downloads, and reads do not count */
    uint8_t limit_event; /* the event that hit the byte limit, or 0 */
};

void rate_limiter_init(struct rate_limiter *limiter, struct event_base *loop, uint64_t *uploaded,
                       uint64_t *downloaded);
void rate_limiter_stop(struct rate_limiter *limiter);

/*
 * Returns how many of `size` bytes may be transferred now. Fails with -EAGAIN at the rate limit,
 * and with -EDQUOT at the byte limit.
 */
MUST_CHECK ssize_t rate_bucket_available(struct rate_bucket *bucket, size_t size);

/*
 * The same for one stream, where `event` is WATCH_READ or WATCH_WRITE. After -EAGAIN, that event is
 * blocked until the next tick.
 */
MUST_CHECK ssize_t throttle_available(struct throttle *throttle, unsigned event, size_t size);
/* Counts bytes that were transferred. */
void throttle_consume(struct throttle *throttle, unsigned event, size_t size);
/* Like watch_want(), but leaves out the blocked events until the next tick. */
void throttle_want(struct throttle *throttle, unsigned wanted);
void throttle_detach(struct throttle *throttle);
