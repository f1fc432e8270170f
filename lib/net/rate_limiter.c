#include "lib/net/rate_limiter.h"

#include <errno.h>

#include "lib/base/clock.h"

#define BURST_MIN (4 * KIB)

enum {
    TICK_MS = 20,
    BURST_MS = 100,
    DEBT_BURSTS_MAX = 10,
    REFILL_MAX_MS = 10000, /* enough to fill any bucket; prevents overflow */
};

static void resume_waiting(void *owner)
{
    struct rate_limiter *limiter = owner;

    for (struct list *link; (link = list_pop(&limiter->waiting));) {
        struct throttle *throttle = CONTAINER_OF(link, struct throttle, waiting);
        throttle->blocked = 0;
        throttle_want(throttle, throttle->wanted);
    }
}

void rate_limiter_init(struct rate_limiter *limiter, struct event_base *loop, uint64_t *uploaded,
                       uint64_t *downloaded)
{
    limiter->up.total = uploaded;
    limiter->down.total = downloaded;
    timer_init(&limiter->tick, loop, resume_waiting, limiter);
}

void rate_limiter_stop(struct rate_limiter *limiter)
{
    timer_stop(&limiter->tick);
}

static void refill(struct rate_bucket *bucket)
{
    const uint64_t now_ms = clock_now_ms(), total = *bucket->total;
    const uint64_t elapsed_ms = now_ms - bucket->refilled_ms;
    const uint64_t burst = MAX(bucket->rate * BURST_MS / 1000, BURST_MIN);
    const uint64_t credit =
        bucket->tokens + MIN(elapsed_ms, (uint64_t)REFILL_MAX_MS) * bucket->rate / 1000;

    /* Whatever was sent before a long silence, or before the first refill, has been paid for. */
    if (bucket->refilled_ms == 0 || elapsed_ms >= REFILL_MAX_MS)
        bucket->debt = 0;
    else
        bucket->debt += total - MIN(total, bucket->total_seen);

    const uint64_t repaid = MIN(bucket->debt, credit);
    bucket->debt = MIN(bucket->debt - repaid, DEBT_BURSTS_MAX * burst);
    bucket->tokens = MIN(burst, credit - repaid);
    bucket->total_seen = total;
    bucket->refilled_ms = now_ms;
}

ssize_t rate_bucket_available(struct rate_bucket *bucket, size_t size)
{
    if (*bucket->total >= bucket->limit)
        return -EDQUOT;
    size = MIN(size, bucket->limit - *bucket->total);
    if (bucket->rate == 0)
        return (ssize_t)size;
    refill(bucket);
    if (bucket->tokens < MIN(size, BURST_MIN / 2))
        return -EAGAIN;
    /*
     * Grant half of the tokens at a time, so that the first stream to wake leaves some for the
     * others.
     */
    return (ssize_t)MIN(size, MAX(bucket->tokens / 2, BURST_MIN / 2));
}

static void bucket_consume(struct rate_bucket *bucket, size_t size)
{
    __atomic_fetch_add(bucket->total, size, __ATOMIC_RELAXED);
    bucket->total_seen += size;
    bucket->tokens -= MIN(bucket->tokens, size);
}

static struct rate_bucket *select_bucket(const struct throttle *throttle, unsigned event)
{
    if (!throttle->limiter || (throttle->faces_guest && event == WATCH_READ))
        return NULL;
    return event == WATCH_WRITE && !throttle->faces_guest ? &throttle->limiter->up
                                                          : &throttle->limiter->down;
}

ssize_t throttle_available(struct throttle *throttle, unsigned event, size_t size)
{
    struct rate_bucket *bucket = select_bucket(throttle, event);
    ssize_t allowed = bucket ? rate_bucket_available(bucket, size) : (ssize_t)size;

    if (allowed == -EDQUOT)
        throttle->limit_event = (uint8_t)event;
    if (allowed == -EAGAIN) {
        if (!throttle->blocked)
            list_append(&throttle->limiter->waiting, &throttle->waiting);
        throttle->blocked |= event;
        throttle_want(throttle, throttle->wanted);
        timer_ensure(&throttle->limiter->tick, TICK_MS);
    }
    return allowed;
}

void throttle_consume(struct throttle *throttle, unsigned event, size_t size)
{
    struct rate_bucket *bucket = select_bucket(throttle, event);

    if (bucket)
        bucket_consume(bucket, size);
}

void throttle_want(struct throttle *throttle, unsigned wanted)
{
    throttle->wanted = (uint8_t)wanted;
    watch_want(throttle->watch, wanted & ~(unsigned)throttle->blocked);
}

void throttle_detach(struct throttle *throttle)
{
    list_remove(&throttle->waiting);
    *throttle = (struct throttle){0};
}
