/*
 * Downloads one object from the bucket into a temp file, and checks the file against the object's
 * header.
 */
#pragma once

#include "pkgcache/http/transfer.h"
#include "pkgcache/store/temp_file.h"

enum retrieved {
    RETRIEVED_WHOLE,   /* the temp file is finished */
    RETRIEVED_NOTHING, /* the bucket has no such object, or `accepts` declined it */
    RETRIEVED_SPOILT,
    RETRIEVED_NO_ANSWER,
};

struct retrieval;

struct retrieval_calls {
    /*
     * Decides whether to take the file. Called after the header, before any of the file is written.
     */
    bool (*wants)(void *owner, const struct entry *entry);
    /*
     * Never called from within s3_get_start(). `entry` is valid only for S3_GET_COMPLETE, and only
     * during the call.
     */
    void (*done)(void *owner, enum retrieved result, const struct entry *entry);
};

/* `key` and the open temp file must stay valid until `done` is called. */
MUST_CHECK int retrieval_start(struct pkgcache *cache, const char *key, const struct errand *errand,
                               struct draft *draft, const struct retrieval_calls *calls,
                               void *owner);
