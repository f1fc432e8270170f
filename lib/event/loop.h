/*
 * A thin layer over libevent: level-triggered watches and one-shot timers, both embedded in their
 * owners. Stopping a zeroed watch or timer does nothing, so a destructor need not know how far the
 * constructor got.
 */
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>

#include "lib/event/scheduler.h"

enum {
    WATCH_READ = EV_READ,
    WATCH_WRITE = EV_WRITE,
};

/* `ready` may be zero or out of date, so a handler must expect EAGAIN. */
typedef void watch_handler(void *owner, unsigned ready);
typedef void timer_handler(void *owner);

struct watch {
    struct event event;
    watch_handler *handler; /* NULL while stopped */
    void *owner;
    int fd;
    uint16_t wanted;
    scheduler_account account;
};

struct timer {
    struct event event;
    timer_handler *handler;
    void *owner;
};

struct event_base *loop_new(void);

/* A new watch waits for no event until watch_want() is called. */
void watch_init(struct watch *watch, struct event_base *loop, int fd, watch_handler *handler,
                void *owner);
void watch_want(struct watch *watch, unsigned wanted);
/* Charges the handler's time to that account of the fair scheduler. */
void watch_charge_to(struct watch *watch, scheduler_account account);
/* Has the loop call the handler soon, whatever the descriptor's state. */
void watch_wake(struct watch *watch);
/* Like watch_wake(), with WATCH_READ set. A later change by watch_want() cancels it. */
void watch_wake_to_read(struct watch *watch);
void watch_stop(struct watch *watch);
/* Stops the watch and closes its descriptor. */
void watch_close(struct watch *watch);

static inline bool watch_is_open(const struct watch *watch)
{
    return watch->handler != NULL;
}

void timer_init(struct timer *timer, struct event_base *loop, timer_handler *handler, void *owner);
/* Makes the timer fire before the other handlers that are due, and not after them. */
void timer_set_high_priority(struct timer *timer);
/* Starts or restarts the timer. With zero it fires after the loop's next poll. */
void timer_start(struct timer *timer, uint64_t ms);
/* Starts the timer unless it is already running. */
void timer_ensure(struct timer *timer, uint64_t ms);
void timer_stop(struct timer *timer);
