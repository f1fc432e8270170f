/* Getting one parcel from the bucket. Its file goes into a draft, and is held to its label. */
#pragma once

#include "pkgcache/draft.h"
#include "pkgcache/transfer.h"

enum retrieved {
    RETRIEVED_WHOLE,   /* the draft is finished */
    RETRIEVED_NOTHING, /* the bucket has none, or none that was wanted */
    RETRIEVED_SPOILT,
    RETRIEVED_NO_ANSWER,
};

struct retrieval;

struct retrieval_calls {
    /* Asked once `entry` is known, and before any of the file is written. */
    bool (*wants)(void *owner, const struct entry *entry);
    /* Never from within retrieval_start(). The entry is valid only if it is whole, and only now. */
    void (*done)(void *owner, enum retrieved result, const struct entry *entry);
};

/* `key` and the open `draft` must last until `done`. */
MUST_CHECK int retrieval_start(struct pkgcache *cache, const char *key, const struct errand *errand,
                               struct draft *draft, const struct retrieval_calls *calls,
                               void *owner);
