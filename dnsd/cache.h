/* Upstream answers, kept for their TTL. Those who ask the same at once share one query. */
#pragma once

#include "dnsd/upstream.h"
#include "lib/base/table.h"

struct cache {
    struct upstreams *upstreams;
    struct table entries;
    size_t size;
};

/* Embedded in whoever waits. The handler's answer lasts until it returns. */
struct cache_wait {
    struct list link;
    void (*handler)(struct cache_wait *wait, const struct answer *answer);
};

/* NULL unless there is a fresh answer. It lasts until the loop's next turn. */
const struct answer *cache_find(struct cache *cache, const struct name *name, uint16_t type,
                                uint32_t *remaining_ms);

/* The caller has judged the name and recorded the question. */
MUST_CHECK int cache_fetch(struct cache *cache, const struct name *name, uint16_t type,
                           struct cache_wait *wait);

static inline void cache_cancel(struct cache_wait *wait)
{
    list_remove(&wait->link);
}
