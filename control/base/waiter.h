/* Someone who waits for a change in something else. Each is resumed once, and may wait again. */
#pragma once

#include "lib/base/list.h"

struct waiter {
    struct list link;
    void (*resume)(struct waiter *waiter);
};

static inline void waiters_resume(struct list *waiters)
{
    struct list due = {0};

    for (struct list *link; (link = list_pop(waiters));)
        list_append(&due, link);
    for (struct list *link; (link = list_pop(&due));) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        waiter->resume(waiter);
    }
}
