/* Caches upstream answers for their TTL. Concurrent lookups of one name share a single query. */
#pragma once

#include "dnsd/upstream/hosts.h"
#include "dnsd/upstream/lookup.h"
#include "lib/base/table.h"

struct dns_cache {
    struct hosts_table hosts;
    struct lookup_service lookups;
    struct table entries;
    size_t size;
};

/* Embed it in the waiting object. The answer is valid only until the handler returns. */
struct dns_cache_waiter {
    struct list link;
    void (*handler)(struct dns_cache_waiter *waiter, const struct dns_answer *answer);
};

/*
 * Returns NULL unless `hosts` has the name, or an unexpired answer is cached. The answer is valid
 * for this loop turn.
 */
const struct dns_answer *cache_find(struct dns_cache *cache, struct lookup_question question,
                                    uint32_t *remaining_ms);

/*
 * Queries upstream, and calls the waiter's handler later. The caller must already have checked the
 * name against the policy, and written the audit record.
 */
MUST_CHECK int cache_fetch(struct dns_cache *cache, struct lookup_question question,
                           struct dns_cache_waiter *waiter);

static inline void cache_cancel(struct dns_cache_waiter *waiter)
{
    list_remove(&waiter->link);
}

/* Forgets every answer. Queries in progress go on. */
void cache_clear(struct dns_cache *cache);
