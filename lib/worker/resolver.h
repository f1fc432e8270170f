/* How proxyd and pkgcache learn addresses: they ask dnsd, and keep the answer until its TTL. */
#pragma once

#include "lib/worker/worker.h"

struct resolution {
    enum reason reason; /* why there is no address */
    size_t count;
    struct address addresses[2 * RESOLVED_ADDRESSES_MAX]; /* the families in turn, IPv6 first */
};

typedef void resolver_handler(void *owner, const struct resolution *resolution);

/* Embedded in whoever waits. A zeroed one waits for nothing. */
struct resolver_wait {
    struct list link;
    resolver_handler *handler;
    void *owner;
};

struct resolver {
    struct worker *worker;
    struct channel *dnsd;
    struct table names;
};

void resolver_init(struct resolver *resolver, struct worker *worker);

/* Takes every message whose sender is dnsd. */
void resolver_handle(struct resolver *resolver, struct message *message);

/*
 * The caller has judged the name. Returns the answer if one is at hand, valid until the next call.
 * Otherwise it returns NULL, and the wait's handler gets the answer within a few seconds.
 */
const struct resolution *resolver_ask(struct resolver *resolver, const struct name *name,
                                      const struct identity *identity, struct resolver_wait *wait);

static inline void resolver_cancel(struct resolver_wait *wait)
{
    list_remove(&wait->link);
}
