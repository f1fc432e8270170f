#include "pkgcache/verdict_cache.h"

#include "lib/base/clock.h"

#define LIFETIME_US (60 * UINT64_C(1000000))

static void on_unconfirmed(void *publisher)
{
    verdict_cache_invalidate(publisher);
}

void verdict_cache_init(struct verdict_publisher *publisher, struct worker *worker,
                        struct cache_store *store)
{
    *publisher = (struct verdict_publisher){.worker = worker, .store = store};
    store->on_unconfirmed = on_unconfirmed;
    store->observer = publisher;
}

void verdict_cache_offer(struct verdict_publisher *publisher, const struct verdict_offer *offer,
                         struct package_answer_message *answer)
{
    struct verdict_scope *scope = &answer->scope;

    if (!offer->validity.is_confirmed || offer->validity.until_us == 0 ||
        !TEXT_COPY(answer->purl, slice_of(offer->purl)))
        return;
    scope->since_us = clock_wall_us();
    scope->until_us = MIN(offer->validity.until_us, scope->since_us + LIFETIME_US);
    scope->policy_key = eval_package_policy_key(&offer->sandbox->policy_context);
    scope->part = (uint8_t)offer->part;
    TEXT_COPY(scope->registry, slice_of(offer->registry));
    publisher->has_published = true;
}

void verdict_cache_invalidate(struct verdict_publisher *publisher)
{
    if (!publisher->has_published)
        return;
    publisher->has_published = false;
    publisher->serial++;
    for (uint32_t index = 0; index < WORKERS_MAX; index++)
        if (channel_send(worker_channel(publisher->worker, ROLE_PROXYD, index),
                         MESSAGE_VERDICTS_INVALIDATE, &publisher->serial) == -ENOTCONN)
            publisher->acknowledged[index] = publisher->serial;
}

static bool all_have_acknowledged(const struct verdict_publisher *publisher, uint64_t serial)
{
    for (uint32_t index = 0; index < WORKERS_MAX; index++)
        if (publisher->acknowledged[index] < serial)
            return false;
    return true;
}

bool verdict_cache_await_invalidation(struct verdict_publisher *publisher,
                                      struct invalidation_wait *wait)
{
    if (all_have_acknowledged(publisher, publisher->serial))
        return false;
    wait->serial = publisher->serial;
    list_append(&publisher->waits, &wait->link);
    return true;
}

static void note_acknowledgement(struct verdict_publisher *publisher, uint32_t index,
                                 uint64_t serial)
{
    publisher->acknowledged[index] = MIN(serial, publisher->serial);
    LIST_EACH(link, &publisher->waits) {
        struct invalidation_wait *wait = CONTAINER_OF(link, struct invalidation_wait, link);
        if (all_have_acknowledged(publisher, wait->serial)) {
            list_remove(link);
            wait->done(wait);
        }
    }
}

void verdict_cache_handle_proxyd(struct verdict_publisher *publisher, const struct peer *from,
                                 const struct message *message)
{
    const struct cache_hits_message *hits = &message->body.cache_hits;

    switch (message->type) {
    case MESSAGE_CACHE_HITS: /* so that eviction sees the files that proxyd has served */
        for (size_t i = 0; i < MIN(hits->count, (uint32_t)CACHE_HITS_MAX); i++)
            store_note_use(publisher->store, &hits->files[i]);
        break;
    case MESSAGE_VERDICTS_INVALIDATED:
        note_acknowledgement(publisher, from->index, message->body.serial);
        break;
    case MESSAGE_CLOSED: /* that proxyd has exited, or it empties its cache on seeing the same */
        note_acknowledgement(publisher, from->index, publisher->serial);
        break;
    default:
        break;
    }
}
