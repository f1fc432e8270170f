/*
 * Wait lists: how a lower layer wakes a higher one. A waiter is resumed once, and may then wait
 * again. To cancel a wait, remove the waiter's link from its list.
 */
#pragma once

#include "lib/base/list.h"

struct waiter {
    struct list link;
    /* The owner of the list documents the type of `result`, which is valid only during the call. */
    void (*resume)(struct waiter *waiter, const void *result);
};

/* Resumes the waiters that are in the list now. `result` may be NULL. */
static inline void waiters_resume(struct list *waiters, const void *result)
{
    struct list due = {0};

    for (struct list *link; (link = list_pop(waiters));)
        list_append(&due, link);
    for (struct list *link; (link = list_pop(&due));) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);

        waiter->resume(waiter, result);
    }
}
