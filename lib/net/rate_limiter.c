#include "lib/net/rate_limiter.h"

#include <errno.h>

#include "lib/base/clock.h"

#define BURST_MIN (4 * KIB)

enum {
    TICK_MS = 20,
    BURST_MS = 100,
    REFILL_MAX_MS = 10000, /* enough to fill any bucket; prevents overflow */
};

static void resume_waiting(void *owner)
{
    struct meter *limiter = owner;

    for (struct list *link; (link = list_pop(&limiter->waiting));) {
        struct metering *throttle = CONTAINER_OF(link, struct metering, waiting);
        throttle->blocked = 0;
        throttle_want(throttle, throttle->wanted);
    }
}

void meter_init(struct meter *limiter, struct event_base *loop, uint64_t *uploaded,
                uint64_t *downloaded)
{
    limiter->up.total = uploaded;
    limiter->down.total = downloaded;
    timer_init(&limiter->tick, loop, resume_waiting, limiter);
}

void meter_stop(struct meter *limiter)
{
    timer_stop(&limiter->tick);
}

ssize_t lane_ask(struct lane *bucket, size_t size)
{
    if (*bucket->total >= bucket->limit)
        return -EDQUOT;
    size = MIN(size, bucket->limit - *bucket->total);
    if (bucket->rate == 0)
        return (ssize_t)size;

    uint64_t now_ms = clock_now_ms(), burst = MAX(bucket->rate * BURST_MS / 1000, BURST_MIN);
    bucket->credit =
        MIN(burst, bucket->credit + MIN(now_ms - bucket->refilled_ms, (uint64_t)REFILL_MAX_MS) *
                                        bucket->rate / 1000);
    bucket->refilled_ms = now_ms;
    if (bucket->credit < MIN(size, BURST_MIN / 2))
        return -EAGAIN;
    /*
     * Grant half of the tokens at a time, so that the first stream to wake leaves some for the
     * others.
     */
    return (ssize_t)MIN(size, MAX(bucket->credit / 2, BURST_MIN / 2));
}

static void bucket_consume(struct lane *bucket, size_t size)
{
    *bucket->total += size;
    bucket->credit -= MIN(bucket->credit, size);
}

static struct lane *select_bucket(const struct metering *throttle, unsigned event)
{
    if (!throttle->meter || (throttle->faces_guest && event == WATCH_READ))
        return NULL;
    return event == WATCH_WRITE && !throttle->faces_guest ? &throttle->meter->up
                                                          : &throttle->meter->down;
}

ssize_t metering_ask(struct metering *throttle, unsigned event, size_t size)
{
    struct lane *bucket = select_bucket(throttle, event);
    ssize_t allowed = bucket ? lane_ask(bucket, size) : (ssize_t)size;

    if (allowed == -EDQUOT)
        throttle->spent = (uint8_t)event;
    if (allowed == -EAGAIN) {
        if (!throttle->blocked)
            list_append(&throttle->meter->waiting, &throttle->waiting);
        throttle->blocked |= event;
        throttle_want(throttle, throttle->wanted);
        timer_ensure(&throttle->meter->tick, TICK_MS);
    }
    return allowed;
}

void throttle_consume(struct metering *throttle, unsigned event, size_t size)
{
    struct lane *bucket = select_bucket(throttle, event);

    if (bucket)
        bucket_consume(bucket, size);
}

void throttle_want(struct metering *throttle, unsigned wanted)
{
    throttle->wanted = (uint8_t)wanted;
    watch_want(throttle->watch, wanted & ~(unsigned)throttle->blocked);
}

void throttle_detach(struct metering *throttle)
{
    list_remove(&throttle->waiting);
    *throttle = (struct metering){0};
}
