#include "proxyd/packages/verdict_cache.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/policy/eval/decide_package.h"
#include "lib/worker/package_record.h"

enum {
    VERDICTS_MAX = 4096,
    DESCRIPTOR_FRACTION = 16, /* the cache may hold one in this many of the process's descriptors */
    SWEEP_MS = 250,
    KEY_MAX = sizeof(struct package_policy_key) + REGISTRY_WORD_MAX +
              sizeof(struct package_request_message),
};

static struct cached_verdict *verdict_of(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct cached_verdict, entry) : NULL;
}

static struct slice write_key(struct buffer *key, const struct package_policy_key *rules,
                              const char *registry, const struct package_request_message *ask)
{
    buffer_add(key, SLICE_OF_OBJECT(*rules));
    buffer_add_prefixed(key, slice_of(registry), 1);
    buffer_add_prefixed(key, slice_of(ask->authority), 2);
    buffer_add_text(key, ask->path);
    INVARIANT(!key->failed);
    return buffer_slice(key);
}

static bool is_valid_now(const struct cached_verdict *verdict)
{
    const uint64_t now_us = clock_wall_us();
    return verdict->answer.scope.since_us <= now_us && now_us < verdict->answer.scope.until_us;
}

void cached_verdict_release(struct cached_verdict *verdict)
{
    if (--verdict->references > 0)
        return;
    fd_close(&verdict->file);
    free(verdict);
}

/* Accepts NULL. */
static void evict(struct verdict_cache *cache, struct table_entry *entry)
{
    if (!entry)
        return;
    table_remove(&cache->entries, entry);
    cached_verdict_release(verdict_of(entry));
}

static void sweep(void *owner)
{
    struct verdict_cache *cache = owner;
    struct table_entry *oldest;

    verdict_cache_report_hits(cache);
    while ((oldest = table_oldest(&cache->entries)) && !is_valid_now(verdict_of(oldest)))
        evict(cache, oldest);
    if (cache->entries.count > 0)
        timer_start(&cache->sweep, SWEEP_MS);
}

void verdict_cache_init(struct verdict_cache *cache, struct worker *worker, size_t descriptor_limit)
{
    cache->pkgcache = worker_channel(worker, ROLE_PKGCACHE, 0);
    cache->capacity = MIN(descriptor_limit / DESCRIPTOR_FRACTION, (size_t)VERDICTS_MAX);
    timer_init(&cache->sweep, worker->loop, sweep, cache);
}

void verdict_cache_add(struct verdict_cache *cache, const struct package_request_message *ask,
                       const struct package_answer_message *answer, int file)
{
    char storage[KEY_MAX];

    if (answer->scope.until_us == 0)
        return;

    const struct slice key =
        write_key(&BUFFER_IN(storage), &answer->scope.policy_key, answer->scope.registry, ask);
    struct cached_verdict *verdict = malloc(sizeof(*verdict) + key.size);
    if (!verdict)
        return;
    evict(cache, table_find(&cache->entries, key));
    if (cache->entries.count >= cache->capacity)
        evict(cache, table_oldest(&cache->entries));
    *verdict =
        (struct cached_verdict){.answer = *answer, .file = fd_duplicate(file), .references = 1};
    slice_copy(key, verdict->key, key.size);
    if (verdict->file < 0 ||
        table_add(&cache->entries, &verdict->entry, (struct slice){verdict->key, key.size}) < 0)
        cached_verdict_release(verdict);
    timer_ensure(&cache->sweep, SWEEP_MS);
}

struct cached_verdict *verdict_cache_acquire(struct verdict_cache *cache,
                                             const struct flow_info *flow, const char *registry,
                                             const struct package_request_message *ask)
{
    struct sandbox_entry *sandbox = &flow->sandbox->entry;
    char storage[KEY_MAX];

    if (ask->is_head || ask->range[0])
        return NULL;

    const struct package_policy_key rules = eval_package_policy_key(&sandbox->policy_context);
    struct cached_verdict *verdict = verdict_of(
        table_find(&cache->entries, write_key(&BUFFER_IN(storage), &rules, registry, ask)));
    if (!verdict || !is_valid_now(verdict) ||
        !counters_admit_package(
            &sandbox->counters, verdict->answer.size,
            package_effective_limits(sandbox->policy_context.layers).total_size_max))
        return NULL;

    cache->hits.files[cache->hits.count++] = verdict->answer.digest;
    if (cache->hits.count == CACHE_HITS_MAX)
        verdict_cache_report_hits(cache);
    verdict->references++;
    return verdict;
}

int cached_verdict_record(const struct cached_verdict *verdict, const struct flow_info *flow,
                          const char *registry)
{
    const struct package_answer_message *answer = &verdict->answer;
    const struct package_record delivery = {
        .flow = flow->id,
        .purl = answer->purl,
        .registry = registry,
        .part = answer->scope.part,
        .verdict = VERDICT_ALLOW,
        .digest = &answer->digest,
        .size = answer->size,
    };

    return package_record_write(flow_recorder(flow), &flow->sandbox->entry, &delivery);
}

void verdict_cache_report_hits(struct verdict_cache *cache)
{
    if (cache->hits.count > 0)
        channel_post(cache->pkgcache, MESSAGE_CACHE_HITS, &cache->hits);
    cache->hits.count = 0;
}

void verdict_cache_handle_message(struct verdict_cache *cache, const struct message *message)
{
    if (message->type != MESSAGE_VERDICTS_INVALIDATE && message->type != MESSAGE_CLOSED)
        return;
    while (cache->entries.count > 0)
        evict(cache, table_oldest(&cache->entries));
    if (message->type == MESSAGE_VERDICTS_INVALIDATE)
        channel_send(cache->pkgcache, MESSAGE_VERDICTS_INVALIDATED, &message->body.serial);
}
