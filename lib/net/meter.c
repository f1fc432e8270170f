#include "lib/net/meter.h"

#include <errno.h>

#include "lib/base/clock.h"

#define BURST_MIN (4 * KIB)

enum {
    TICK_MS = 20,
    BURST_MS = 100,
    EARNING_MAX_MS = 10000, /* fills any burst, and keeps the product from overflowing */
};

static void release_waiting(void *owner)
{
    struct meter *meter = owner;

    for (struct list *link; (link = list_pop(&meter->waiting));) {
        struct metering *metering = CONTAINER_OF(link, struct metering, waiting);
        metering->held = 0;
        metering_want(metering, metering->wanted);
    }
}

void meter_init(struct meter *meter, struct event_base *loop, uint64_t *uploaded,
                uint64_t *downloaded)
{
    meter->up.total = uploaded;
    meter->down.total = downloaded;
    timer_init(&meter->tick, loop, release_waiting, meter);
}

void meter_stop(struct meter *meter)
{
    timer_stop(&meter->tick);
}

ssize_t lane_ask(struct lane *lane, size_t size)
{
    if (*lane->total >= lane->limit)
        return -EDQUOT;
    size = MIN(size, lane->limit - *lane->total);
    if (lane->rate == 0)
        return (ssize_t)size;

    uint64_t now_ms = clock_now_ms(), burst = MAX(lane->rate * BURST_MS / 1000, BURST_MIN);
    lane->credit =
        MIN(burst, lane->credit + MIN(now_ms - lane->credited_ms, (uint64_t)EARNING_MAX_MS) *
                                      lane->rate / 1000);
    lane->credited_ms = now_ms;
    /* Half at a time, so that the first stream to wake leaves some for the others. */
    return lane->credit < MIN(size, BURST_MIN / 2)
               ? -EAGAIN
               : (ssize_t)MIN(size, MAX(lane->credit / 2, BURST_MIN / 2));
}

static void lane_count(struct lane *lane, size_t size)
{
    *lane->total += size;
    lane->credit -= MIN(lane->credit, size);
}

static struct lane *lane_for(const struct metering *metering, unsigned event)
{
    if (!metering->meter || (metering->faces_guest && event == WATCH_READ))
        return NULL;
    return event == WATCH_WRITE && !metering->faces_guest ? &metering->meter->up
                                                          : &metering->meter->down;
}

ssize_t metering_ask(struct metering *metering, unsigned event, size_t size)
{
    struct lane *lane = lane_for(metering, event);
    ssize_t allowed = lane ? lane_ask(lane, size) : (ssize_t)size;

    if (allowed == -EDQUOT)
        metering->spent = (uint8_t)event;
    if (allowed == -EAGAIN) {
        if (!metering->held)
            list_append(&metering->meter->waiting, &metering->waiting);
        metering->held |= event;
        metering_want(metering, metering->wanted);
        timer_ensure(&metering->meter->tick, TICK_MS);
    }
    return allowed;
}

void metering_count(struct metering *metering, unsigned event, size_t size)
{
    struct lane *lane = lane_for(metering, event);

    if (lane)
        lane_count(lane, size);
}

void metering_want(struct metering *metering, unsigned wanted)
{
    metering->wanted = (uint8_t)wanted;
    watch_want(metering->watch, wanted & ~(unsigned)metering->held);
}

void metering_stop(struct metering *metering)
{
    list_remove(&metering->waiting);
    *metering = (struct metering){0};
}
