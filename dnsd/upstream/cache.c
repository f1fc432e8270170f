#include "dnsd/upstream/cache.h"

#include "lib/base/clock.h"

#define CACHE_SIZE_MAX (16 * MIB)

struct dns_cache_key {
    uint32_t search_domains;
    uint16_t type;
    char text[HOSTNAME_LENGTH_MAX];
};

struct dns_cache_entry {
    struct table_entry entry;
    struct dns_cache *cache;
    struct dns_answer *answer; /* NULL while the upstream query is in progress */
    uint64_t expires_ms;
    uint64_t expires_wall_us; /* the monotonic clock stands still while the host sleeps */
    struct list waiters;
    char key[];
};

static struct slice make_key(struct dns_cache_key *key, struct lookup_question question)
{
    key->search_domains = question.search_domains;
    key->type = question.type;
    memcpy(key->text, question.name->text, question.name->length);
    return (struct slice){(const char *)key,
                          offsetof(struct dns_cache_key, text) + question.name->length};
}

static struct dns_cache_entry *find_entry(const struct dns_cache *cache, struct slice key)
{
    struct table_entry *found = table_find(&cache->entries, key);
    return found ? CONTAINER_OF(found, struct dns_cache_entry, entry) : NULL;
}

static size_t entry_size(const struct dns_cache_entry *entry)
{
    return sizeof(*entry) + entry->entry.key.size + sizeof(*entry->answer) + entry->answer->size;
}

static void remove_entry(struct dns_cache_entry *entry)
{
    if (entry->answer)
        entry->cache->size -= entry_size(entry);
    table_remove(&entry->cache->entries, &entry->entry);
    free(entry->answer);
    free(entry);
}

const struct dns_answer *cache_find(struct dns_cache *cache, struct lookup_question question,
                                    uint32_t *remaining_ms)
{
    const struct dns_answer *fixed = hosts_find(&cache->hosts, question.name, question.type);
    if (fixed) {
        *remaining_ms = 1000 * fixed->ttl;
        return fixed;
    }

    struct dns_cache_key key;
    struct dns_cache_entry *entry = find_entry(cache, make_key(&key, question));
    uint64_t now_ms = clock_now_ms();

    if (!entry || !entry->answer || now_ms >= entry->expires_ms ||
        clock_wall_us() >= entry->expires_wall_us)
        return NULL;
    table_touch(&cache->entries, &entry->entry);
    *remaining_ms = (uint32_t)(entry->expires_ms - now_ms);
    return entry->answer;
}

void cache_clear(struct dns_cache *cache)
{
    LIST_EACH(link, &cache->entries.by_use) {
        struct dns_cache_entry *entry = CONTAINER_OF(link, struct dns_cache_entry, entry.by_use);
        if (entry->answer)
            remove_entry(entry);
    }
}

static void evict(struct dns_cache *cache)
{
    LIST_EACH(link, &cache->entries.by_use) {
        struct dns_cache_entry *entry = CONTAINER_OF(link, struct dns_cache_entry, entry.by_use);
        if (cache->size <= CACHE_SIZE_MAX)
            return;
        if (entry->answer)
            remove_entry(entry);
    }
}

static void on_answer(void *owner, struct dns_answer *answer)
{
    static const struct dns_answer failure = {.code = DNS_SERVFAIL};
    struct dns_cache_entry *entry = owner;

    /* If a handler asks for this name again, it joins the list and gets the same answer. */
    for (struct list *link; (link = list_pop(&entry->waiters));) {
        struct dns_cache_waiter *waiter = CONTAINER_OF(link, struct dns_cache_waiter, link);
        waiter->handler(waiter, answer ? answer : &failure);
    }
    if (!answer || answer->ttl == 0) {
        free(answer);
        remove_entry(entry);
        return;
    }
    entry->answer = answer;
    entry->expires_ms = clock_now_ms() + 1000 * (uint64_t)answer->ttl;
    entry->expires_wall_us = clock_wall_us() + 1000000 * (uint64_t)answer->ttl;
    entry->cache->size += entry_size(entry);
    evict(entry->cache);
}

static struct dns_cache_entry *start_fetch(struct dns_cache *cache, struct slice key,
                                           struct lookup_question question)
{
    struct dns_cache_entry *entry = calloc(1, sizeof(*entry) + key.size);
    if (!entry)
        return NULL;

    entry->cache = cache;
    memcpy(entry->key, key.data, key.size);
    if (table_add(&cache->entries, &entry->entry, (struct slice){entry->key, key.size}) < 0) {
        free(entry);
        return NULL;
    }
    if (lookup_start(&cache->lookups, question, on_answer, entry) < 0) {
        remove_entry(entry);
        return NULL;
    }
    return entry;
}

int cache_fetch(struct dns_cache *cache, struct lookup_question question,
                struct dns_cache_waiter *waiter)
{
    struct dns_cache_key storage;
    struct slice key = make_key(&storage, question);
    struct dns_cache_entry *entry = find_entry(cache, key);

    if (entry && entry->answer) {
        remove_entry(entry);
        entry = NULL;
    }
    if (!entry)
        entry = start_fetch(cache, key, question);
    if (!entry)
        return -ENOBUFS;
    list_append(&entry->waiters, &waiter->link);
    return 0;
}
