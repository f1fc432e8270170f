/*
 * The thin shell over libevent: level-triggered watches and one-shot timers, both embedded in
 * their owners. Stopping a zeroed one does nothing, so destructors need not know how far a
 * constructor got.
 */
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>

#include "lib/base/share.h"

enum {
    WATCH_READ = EV_READ,
    WATCH_WRITE = EV_WRITE,
};

/* `ready` may be zero, or claim more than is true: handlers take EAGAIN in their stride. */
typedef void watch_handler(void *owner, unsigned ready);
typedef void timer_handler(void *owner);

struct watch {
    struct event event;
    watch_handler *handler; /* NULL while stopped */
    void *owner;
    int fd;
    uint16_t wanted;
    share_account account;
};

struct timer {
    struct event event;
    timer_handler *handler;
    void *owner;
};

struct event_base *loop_new(void);

/* Wants nothing at first. */
void watch_init(struct watch *watch, struct event_base *loop, int fd, watch_handler *handler,
                void *owner);
void watch_want(struct watch *watch, unsigned wanted);
/* Its handler's time then counts against that account. */
void watch_charge_to(struct watch *watch, share_account account);
/* Has the handler called soon, from the loop, whatever the descriptor's state. */
void watch_wake(struct watch *watch);
/* The same, and tells it that it can read. Wanting something else afterwards cancels that. */
void watch_wake_to_read(struct watch *watch);
void watch_stop(struct watch *watch);
/* Stops the watch and closes its descriptor. */
void watch_close(struct watch *watch);

static inline bool watch_is_open(const struct watch *watch)
{
    return watch->handler != NULL;
}

void timer_init(struct timer *timer, struct event_base *loop, timer_handler *handler, void *owner);
/* It then fires ahead of the handlers that are due, rather than after the last of them. */
void timer_let_pass(struct timer *timer);
/* Sets the timer, or moves it. With zero it fires after the loop's next look at descriptors. */
void timer_start(struct timer *timer, uint64_t ms);
/* Sets the timer unless it is already running. */
void timer_ensure(struct timer *timer, uint64_t ms);
void timer_stop(struct timer *timer);
