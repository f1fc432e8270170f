/* Name resolution for proxyd and pkgcache. They ask dnsd, and cache each answer for its TTL. */
#pragma once

#include "lib/worker/worker.h"

struct resolution {
    enum reason reason; /* why there is no address */
    size_t count;
    struct address addresses[2 * RESOLVED_ADDRESSES_MAX]; /* IPv6 and IPv4 alternate, IPv6 first */
};

typedef void resolver_handler(void *owner, const struct resolution *resolution);

/* Embedded in the object that waits for an answer. A zeroed struct is not waiting. */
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

/* Call it when the settings have changed, because the config's `dns` may have. */
void resolver_expire_answers(struct resolver *resolver);

/* The worker passes every message from dnsd to this function. */
void resolver_handle_message(struct resolver *resolver, struct message *message);

/*
 * Resolves a name that the caller has checked against the policy. Returns a cached answer, valid
 * until the next call. Otherwise returns NULL, and calls the wait's handler within a few seconds.
 */
const struct resolution *resolver_resolve(struct resolver *resolver, const struct hostname *name,
                                          const struct identity *identity,
                                          struct resolver_wait *wait);

static inline void resolver_cancel(struct resolver_wait *wait)
{
    list_remove(&wait->link);
}
