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
    struct precedent_terms *terms = &answer->terms;

    if (!offer->validity.is_confirmed || offer->validity.until_us == 0 ||
        !TEXT_COPY(answer->purl, slice_of(offer->purl)))
        return;
    terms->since_us = clock_wall_us();
    terms->until_us = MIN(offer->validity.until_us, terms->since_us + LIFETIME_US);
    terms->grounds = judge_package_grounds(&offer->sandbox->judge);
    terms->is_metadata = offer->is_metadata;
    TEXT_COPY(terms->registry, slice_of(offer->registry));
    publisher->has_published = true;
}

void verdict_cache_invalidate(struct verdict_publisher *publisher)
{
    if (!publisher->has_published)
        return;
    for (uint32_t index = 0; index < WORKERS_MAX; index++)
        channel_send(worker_channel(publisher->worker, ROLE_PROXYD, index), MESSAGE_PRECEDENTS_VOID,
                     NULL);
    publisher->has_published = false;
}

void verdict_cache_note_hits(struct verdict_publisher *publisher,
                             const struct followed_message *hits)
{
    for (size_t i = 0; i < MIN(hits->count, (uint32_t)FOLLOWED_MAX); i++)
        store_note_use(publisher->store, &hits->files[i]);
}
