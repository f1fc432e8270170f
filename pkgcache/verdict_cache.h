/*
 * pkgcache's side of proxyd's verdict cache, with which proxyd repeats an answer without asking.
 *
 * proxyd keys a cached verdict by the URL, the registry and the package rules. So an answer is
 * cacheable only if it depends on nothing else but the time and the state of this process. The
 * answer's expiry covers the time. Any change to that state (a document, an entry, the advisories
 * or the settings) must call verdict_cache_invalidate(), which drops all cached verdicts.
 */
#pragma once

#include "lib/package/package.h"
#include "lib/worker/sandbox_table.h"
#include "pkgcache/store/store.h"

struct verdict_publisher {
    struct worker *worker;
    struct cache_store *store;
    bool has_published;                 /* since the last invalidation */
    uint64_t serial;                    /* of the last invalidation */
    uint64_t acknowledged[WORKERS_MAX]; /* by each proxyd: the last serial that it has acted on */
    struct list waits;
};

/* Embedded in an object that waits for invalidations to take effect. Cancel with list_remove(). */
struct invalidation_wait {
    struct list link;
    uint64_t serial;
    void (*done)(struct invalidation_wait *wait);
};

/* Whether a result may be cached, and for how long. A run of a handler narrows this as it goes. */
struct verdict_validity {
    bool is_confirmed; /* the file was served from a confirmed entry, without reading an index */
    uint64_t until_us; /* 0 if the result depends on more than proxyd's key */
};

#define VERDICT_VALIDITY_INITIAL ((struct verdict_validity){.until_us = UINT64_MAX})

static inline void verdict_validity_limit(struct verdict_validity *validity, uint64_t until_us)
{
    validity->until_us = MIN(validity->until_us, until_us);
}

static inline void verdict_validity_forbid(struct verdict_validity *validity)
{
    validity->until_us = 0;
}

/* Call this before store_open(). Changes in the store then invalidate the cache by themselves. */
void verdict_cache_init(struct verdict_publisher *publisher, struct worker *worker,
                        struct cache_store *store);

/* An allowed package file, which is about to be sent whole. */
struct verdict_offer {
    struct verdict_validity validity;
    const struct sandbox_entry *sandbox;
    const char *purl, *registry;
    enum package_part part;
};

/* Marks the answer as cacheable, if the offer's validity permits that. */
void verdict_cache_offer(struct verdict_publisher *publisher, const struct verdict_offer *offer,
                         struct package_answer_message *answer);

/* Tells every proxyd to drop its cached verdicts. The message precedes all later answers. */
void verdict_cache_invalidate(struct verdict_publisher *publisher);

/*
 * Returns false if every proxyd has acted on all invalidations so far. Otherwise returns true, and
 * calls the wait's `done` when they have. The supervisor kills a proxyd that hangs, which also ends
 * the wait.
 */
bool verdict_cache_await_invalidation(struct verdict_publisher *publisher,
                                      struct invalidation_wait *wait);

/* Accepts every message from a proxyd, and acts on those about cached verdicts. */
void verdict_cache_handle_proxyd(struct verdict_publisher *publisher, const struct peer *from,
                                 const struct message *message);
