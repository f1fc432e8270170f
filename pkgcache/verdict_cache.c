#include "pkgcache/verdict_cache.h"

#include "lib/base/clock.h"

#define LIFETIME_US (60 * UINT64_C(1000000))

void precedents_offer(const struct request *request, struct package_answer_message *answer)
{
    const struct result *result = &request->result;
    struct precedent_terms *terms = &answer->terms;

    if (!result->is_confirmed || result->stands_until_us == 0 || request->streaming ||
        result->decision.verdict != VERDICT_ALLOW ||
        !TEXT_COPY(answer->purl, slice_of(result->purl)))
        return;
    terms->since_us = clock_wall_us();
    terms->until_us = MIN(result->stands_until_us, terms->since_us + LIFETIME_US);
    terms->grounds = judge_package_grounds(&request->customer->member.judge);
    terms->is_metadata = result->part != PART_CODE;
    TEXT_COPY(terms->registry, slice_of(request->errand.registry));
    request->cache->has_set_precedents = true;
}

void precedents_void(struct pkgcache *cache)
{
    for (uint32_t index = 0; index < WORKERS_MAX && cache->has_set_precedents; index++)
        channel_send(worker_channel(&cache->worker, ROLE_PROXYD, index), MESSAGE_PRECEDENTS_VOID,
                     NULL);
    cache->has_set_precedents = false;
}

void precedents_note_followed(struct pkgcache *cache, const struct followed_message *followed)
{
    for (size_t i = 0; i < MIN(followed->count, (uint32_t)FOLLOWED_MAX); i++)
        store_note_use(&cache->store, &followed->files[i]);
}
