/*
 * The package cache's process. A request (request.c) is driven by its registry's ecosystem, which
 * asks for files. Each file that is missing has one job (job.c), however many requests wait for
 * it, and a job fills the store from a transfer (transfer.c).
 */
#pragma once

#include "lib/worker/resolver.h"
#include "lib/worker/roster.h"
#include "pkgcache/client.h"
#include "pkgcache/store.h"

struct pkgcache {
    struct worker worker;
    struct roster roster;
    struct resolver resolver;
    struct offload offload;
    struct store store;
    struct client client;
    struct table requests, jobs;
    struct list queued_jobs;
    size_t transfers;
};

struct customer {
    struct member member;
    struct list pins; /* see pins.h */
};

/* For whom something is fetched, as its record will say. */
struct errand {
    struct identity identity;
    uint64_t flow;
    char registry[REGISTRY_WORD_MAX];
};

struct failure {
    enum reason reason; /* REASON_NONE for success */
    char detail[sizeof(((struct package_answer_message *)0)->detail)];
};
