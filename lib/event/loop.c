#include "lib/event/loop.h"

#include <sched.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"

enum {
    PRIORITY_HIGH,
    PRIORITY_NORMAL, /* libevent's default when there are two */
    PRIORITY_COUNT,
};

enum {
    /*
     * How long sandboxes' normal handlers may run before the loop polls for high-priority events.
     */
    SANDBOX_POLL_INTERVAL_US = 200,
    /* How long any handlers may run before the loop polls again, however many are due. */
    POLL_INTERVAL_US = 50000,
};

struct event_base *loop_new(void)
{
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;

    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    event_config_set_max_dispatch_interval(config, &(struct timeval){.tv_usec = POLL_INTERVAL_US},
                                           -1, PRIORITY_NORMAL);
    struct event_base *loop = event_base_new_with_config(config);
    event_config_free(config);
    if (loop && event_base_priority_init(loop, PRIORITY_COUNT) < 0) {
        event_base_free(loop);
        return NULL;
    }
    return loop;
}

/* An event that is already queued keeps its priority. */
static void choose_priority(struct watch *watch)
{
    event_priority_set(&watch->event,
                       scheduler_has_priority(watch->account) ? PRIORITY_HIGH : PRIORITY_NORMAL);
}

/* Runs the handler and charges its time to the watch's account. The handler may free the watch. */
static void dispatch_and_charge(struct watch *watch, unsigned ready)
{
    static uint64_t since_poll_us;
    struct event_base *loop = event_get_base(&watch->event);
    const scheduler_account account = watch->account;
    const bool had_priority = event_get_priority(&watch->event) == PRIORITY_HIGH;
    const uint64_t began_us = clock_now_us();

    choose_priority(watch);
    watch->handler(watch->owner, ready);

    const uint64_t ended_us = clock_now_us();
    scheduler_charge(account, had_priority, began_us, ended_us);
    since_poll_us += had_priority ? 0 : ended_us - began_us;
    if (since_poll_us >= SANDBOX_POLL_INTERVAL_US) {
        since_poll_us = 0;
        event_base_loopcontinue(loop);
        if (scheduler_should_yield(account))
            sched_yield(); /* other sandboxes may be waiting for another worker on this core */
    }
}

static void dispatch_watch(evutil_socket_t fd, short what, void *argument)
{
    struct watch *watch = argument;
    const unsigned ready = (unsigned)what & (WATCH_READ | WATCH_WRITE);

    (void)fd;
    if (watch->account != 0)
        dispatch_and_charge(watch, ready);
    else
        watch->handler(watch->owner, ready);
}

void watch_init(struct watch *watch, struct event_base *loop, int fd, watch_handler *handler,
                void *owner)
{
    watch->handler = handler;
    watch->owner = owner;
    watch->fd = fd;
    watch->wanted = watch->account = 0;
    event_assign(&watch->event, loop, fd, 0, dispatch_watch, watch);
}

void watch_want(struct watch *watch, unsigned wanted)
{
    if (!watch_is_open(watch) || wanted == watch->wanted)
        return;

    /* Deleting the event also cancels a pending wake-up, so remember it. */
    bool due = event_pending(&watch->event, EV_TIMEOUT, NULL) != 0;
    event_del(&watch->event);
    event_assign(&watch->event, event_get_base(&watch->event), watch->fd,
                 (short)(wanted | EV_PERSIST), dispatch_watch, watch);
    watch->wanted = (uint16_t)wanted;
    choose_priority(watch);
    if (wanted && event_add(&watch->event, NULL) < 0) {
        /* The kernel has no memory to watch the socket. Let the owner see a dead connection. */
        shutdown(watch->fd, SHUT_RDWR);
        event_active(&watch->event, (short)wanted, 0);
    }
    if (due)
        watch_wake(watch);
}

void watch_charge_to(struct watch *watch, scheduler_account account)
{
    watch->account = account;
    choose_priority(watch);
}

void watch_wake(struct watch *watch)
{
    if (watch_is_open(watch))
        event_active(&watch->event, EV_TIMEOUT, 0);
}

void watch_wake_to_read(struct watch *watch)
{
    event_active(&watch->event, EV_READ, 0);
}

void watch_stop(struct watch *watch)
{
    if (watch_is_open(watch))
        event_del(&watch->event);
    watch->handler = NULL;
}

void watch_close(struct watch *watch)
{
    if (!watch_is_open(watch))
        return;
    watch_stop(watch);
    fd_close(&watch->fd);
}

static void dispatch_timer(evutil_socket_t fd, short what, void *argument)
{
    struct timer *timer = argument;

    (void)fd;
    (void)what;
    timer->handler(timer->owner);
}

void timer_init(struct timer *timer, struct event_base *loop, timer_handler *handler, void *owner)
{
    timer->handler = handler;
    timer->owner = owner;
    event_assign(&timer->event, loop, -1, 0, dispatch_timer, timer);
}

void timer_set_high_priority(struct timer *timer)
{
    event_priority_set(&timer->event, PRIORITY_HIGH);
}

void timer_start(struct timer *timer, uint64_t ms)
{
    struct timeval delay = {.tv_sec = (time_t)(ms / 1000), .tv_usec = (long)(ms % 1000 * 1000)};
    INVARIANT(event_add(&timer->event, &delay) == 0);
}

void timer_ensure(struct timer *timer, uint64_t ms)
{
    if (!event_pending(&timer->event, EV_TIMEOUT, NULL))
        timer_start(timer, ms);
}

void timer_stop(struct timer *timer)
{
    if (timer->handler)
        event_del(&timer->event);
}
