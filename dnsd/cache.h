/* Upstream answers, kept for their TTL. Those who ask the same at once share one query. */
#pragma once

#include "dnsd/upstream.h"
#include "lib/base/table.h"

struct dns_cache {
    struct upstream_resolvers *upstreams;
    struct table entries;
    size_t size;
};

/* Embedded in whoever waiters. The handler's answer lasts until it returns. */
struct dns_cache_waiter {
    struct list link;
    void (*handler)(struct dns_cache_waiter *waiter, const struct dns_answer *answer);
};

/* NULL unless there is a fresh answer. It lasts until the loop's next turn. */
const struct dns_answer *cache_find(struct dns_cache *cache, const struct name *name, uint16_t type,
                                    uint32_t *remaining_ms);

/* The caller has judged the name and recorded the question. */
MUST_CHECK int cache_fetch(struct dns_cache *cache, const struct name *name, uint16_t type,
                           struct dns_cache_waiter *waiter);

static inline void cache_cancel(struct dns_cache_waiter *waiter)
{
    list_remove(&waiter->link);
}
