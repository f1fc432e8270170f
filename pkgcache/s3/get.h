/*
 * Downloads one object from the bucket into a temp file, and checks the file against the object's
 * header.
 */
#pragma once

#include "pkgcache/http/transfer.h"
#include "pkgcache/store/temp_file.h"

enum s3_get_outcome {
    S3_GET_COMPLETE,  /* the temp file is finished */
    S3_GET_NOT_FOUND, /* the bucket has no such object, or `accepts` declined it */
    S3_GET_CORRUPT,
    S3_GET_FAILED,
};

struct s3_get;

struct s3_get_callbacks {
    /*
     * Decides whether to take the file. Called after the header, before any of the file is written.
     */
    bool (*accepts)(void *owner, const struct store_entry *entry);
    /*
     * Never called from within s3_get_start(). `entry` is valid only for S3_GET_COMPLETE, and only
     * during the call.
     */
    void (*done)(void *owner, enum s3_get_outcome result, const struct store_entry *entry);
};

/* `key` and the open temp file must stay valid until `done` is called. */
MUST_CHECK int s3_get_start(struct pkgcache *cache, const char *key,
                            const struct fetch_context *fetch_context, struct temp_file *temp,
                            const struct s3_get_callbacks *callbacks, void *owner);
