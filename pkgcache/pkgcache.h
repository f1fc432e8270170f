/*
 * The package cache's process. A request (request.c) is driven by its registry's ecosystem, which
 * asks for documents (needs.c), for indexes as the policy lets them be seen (views.c), and for
 * packages (artifact.c). Each file that is missing has one job (job.c), however many requests wait
 * for it, and a job fills the store from a registry or the fleet (download.c), or by a derivation
 * (index/).
 */
#pragma once

#include "lib/worker/resolver.h"
#include "lib/worker/roster.h"
#include "pkgcache/http/error.h"
#include "pkgcache/http/transfer_pool.h"
#include "pkgcache/s3/bucket.h"
#include "pkgcache/store/first_seen.h"
#include "pkgcache/store/store.h"

/* Helper threads. A large file has the second, so that it holds up no small one. */
enum helper {
    HELPER_QUICK,
    HELPER_SLOW,
    HELPER_COUNT,
};

#define QUICK_SIZE_MAX (2 * MIB)

struct pkgcache {
    struct worker worker;
    struct roster roster;
    struct resolver resolver;
    struct offload helpers[HELPER_COUNT];
    struct store store;
    struct seen seen;
    struct client client;
    struct fleet fleet;
    struct feeds *feeds;
    struct table requests, jobs;
    size_t chore_count;
    bool has_set_precedents; /* since they were last void */

    /* download.c */
    struct list queued_downloads;
    size_t transfers;
    uint8_t transfers_by_slot[SANDBOXES_MAX + 1];
};

struct customer {
    struct member member;
    struct list pins; /* see pins.h */
};

/* For whom something is fetched, as its record will say. */
struct errand {
    struct identity identity;
    uint32_t slot; /* 0 for the gateway's own */
    uint64_t flow;
    char registry[REGISTRY_WORD_MAX]; /* empty for advisories */
};

static inline const struct config *cache_config(const struct pkgcache *cache)
{
    return &cache->worker.settings->config;
}

static inline struct offload *cache_helper_for(struct pkgcache *cache, uint64_t size)
{
    return &cache->helpers[size > QUICK_SIZE_MAX ? HELPER_SLOW : HELPER_QUICK];
}
