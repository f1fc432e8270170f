#include "pkgcache/fetch/failures.h"

#include "lib/base/clock.h"

enum {
    FAILURES_MAX = 4096,
    LIFETIME_MS = 30000,
    DEFAULT_RETRY_MS = 5000, /* after a 429 with no Retry-After */
};

struct fetch_failure {
    struct table_entry entry;
    struct digest key;
    uint64_t until_us;
    struct upstream_status upstream;
    struct error error;
};

static struct fetch_failure *failure_of(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct fetch_failure, entry) : NULL;
}

/* Accepts NULL. */
static void discard(struct pkgcache *cache, struct fetch_failure *failure)
{
    if (failure)
        table_remove(&cache->failures, &failure->entry);
    free(failure);
}

static struct fetch_failure *find(struct pkgcache *cache, const char *key)
{
    const struct digest digest = digest_of(slice_of(key));
    struct fetch_failure *failure =
        failure_of(table_find(&cache->failures, SLICE_OF_OBJECT(digest)));

    if (failure && clock_wall_us() < failure->until_us)
        return failure;
    discard(cache, failure);
    return NULL;
}

static void add(struct pkgcache *cache, const char *key, struct fetch_failure value)
{
    discard(cache, find(cache, key));
    if (cache->failures.count == FAILURES_MAX)
        discard(cache, failure_of(table_oldest(&cache->failures)));

    struct fetch_failure *failure = malloc(sizeof(*failure));
    if (!failure)
        return;
    *failure = value;
    failure->key = digest_of(slice_of(key));
    if (table_add(&cache->failures, &failure->entry, SLICE_OF_OBJECT(failure->key)) < 0)
        free(failure);
}

static uint64_t usual_expiry(const struct pkgcache *cache)
{
    return clock_wall_us() +
           1000 * MIN(cache_config(cache)->index_lifetime_ms, (uint64_t)LIFETIME_MS);
}

void failures_note(const char *key, const struct cache_transfer *transfer)
{
    const struct upstream_status *upstream = &transfer->upstream;
    struct fetch_failure failure = {
        .until_us = upstream->retry_at_us, .upstream = *upstream, .error = transfer->error};

    if (upstream->code == 429 && failure.until_us == 0)
        failure.until_us = clock_wall_us() + UINT64_C(1000) * DEFAULT_RETRY_MS;
    else if (upstream->code > 0 && upstream->code < 500 && failure.until_us == 0)
        failure.until_us = usual_expiry(transfer->cache);
    if (failure.until_us > 0)
        add(transfer->cache, upstream->code == 429 ? transfer->fetch_context.registry : key,
            failure);
}

bool failures_apply(const char *key, struct cache_transfer *transfer)
{
    const struct fetch_failure *failure = find(transfer->cache, transfer->fetch_context.registry);

    if (!failure)
        failure = find(transfer->cache, key);
    if (!failure || failure->upstream.code == 0)
        return false;
    transfer->error = failure->error;
    transfer->upstream = failure->upstream;
    return true;
}

void failures_note_unlisted(struct pkgcache *cache, const char *key)
{
    add(cache, key, (struct fetch_failure){.until_us = usual_expiry(cache)});
}

bool failures_is_unlisted(struct pkgcache *cache, const char *key)
{
    return find(cache, key) != NULL;
}

void failures_forget(struct pkgcache *cache)
{
    LIST_EACH(link, &cache->failures.by_use) {
        struct fetch_failure *failure = CONTAINER_OF(link, struct fetch_failure, entry.by_use);
        if (failure->upstream.code != 429 && failure->upstream.retry_at_us == 0)
            discard(cache, failure);
    }
}
