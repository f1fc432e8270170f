/*
 * Caches pkgcache's answers, with their open files, so that proxyd can repeat them without asking.
 * The round trip costs as much as all the rest of a small download.
 *
 * pkgcache marks an answer as cacheable when its verdict depends only on the URL, the registry, the
 * package rules, the time and pkgcache's own state. The first three form the key, so sandboxes with
 * the same rules share a verdict, and a sandbox whose rules change finds none. Each answer carries
 * the period in which it is valid. When its own state changes, pkgcache invalidates the whole cache
 * with a message that arrives before any later answer, and proxyd acknowledges that.
 *
 * pkgcache evicts the files that were least recently used, so proxyd reports its hits: before its
 * next request, or at the next sweep.
 */
#pragma once

#include "proxyd/core/flow.h"

struct cached_verdict {
    struct table_entry entry;
    struct package_answer_message answer;
    int file;
    size_t references; /* the table, and each download that is sending the file */
    char key[];
};

struct verdict_cache {
    struct channel *pkgcache;
    struct table entries; /* oldest first */
    size_t capacity;      /* each entry holds a descriptor */
    struct timer sweep;
    struct cache_hits_message hits; /* those that are not reported yet */
};

/* `cache` must be zeroed. */
void verdict_cache_init(struct verdict_cache *cache, struct worker *worker,
                        size_t descriptor_limit);

/* Keeps the answer if pkgcache has marked it as cacheable. Duplicates `file`. */
void verdict_cache_add(struct verdict_cache *cache, const struct package_request_message *ask,
                       const struct package_answer_message *answer, int file);

/*
 * Returns a verdict that answers the request, and counts its size against the sandbox's total for
 * packages. The caller records it and releases it. Returns NULL if pkgcache has to answer, as it
 * does for HEAD, for a range and for every refusal.
 */
struct cached_verdict *verdict_cache_acquire(struct verdict_cache *cache,
                                             const struct flow_info *flow, const char *registry,
                                             const struct package_request_message *ask);

/* Writes the `package` record that pkgcache would have. Send nothing if this fails. */
MUST_CHECK int cached_verdict_record(const struct cached_verdict *verdict,
                                     const struct flow_info *flow, const char *registry);
void cached_verdict_release(struct cached_verdict *verdict);

/* Sends pkgcache the hits that it has not been told of. */
void verdict_cache_report_hits(struct verdict_cache *cache);

/* Accepts every message from pkgcache. Empties the cache when pkgcache says so, or exits. */
void verdict_cache_handle_message(struct verdict_cache *cache, const struct message *message);
