/*
 * The S3 bucket that a fleet of gateways shares (`cache.s3`), as a second level behind each
 * gateway's own store.
 *
 * A download tries the bucket first if the file's hash is known, and otherwise only after the
 * registry has failed. So while the registry is up, the bucket cannot change any byte that a guest
 * gets; it can only change how old a file is taken to be. Files from other sources are uploaded in
 * the background (uploader.h).
 */
#pragma once

#include "pkgcache/http/transfer.h"

enum s3_direction {
    S3_READING,
    S3_WRITING,
    S3_DIRECTION_COUNT,
};

/* Starts zeroed. */
struct s3_health {
    uint64_t down_until_ms[S3_DIRECTION_COUNT]; /* 0 while the bucket is working */
};

bool s3_is_configured(const struct pkgcache *cache);
/*
 * Without a signing key, the bucket is trusted only for files whose hash is known, and not for
 * their metadata.
 */
bool s3_is_trusted(const struct pkgcache *cache);
/* False for a while after a failure, so that an outage of the bucket delays few requests. */
bool s3_is_available(const struct pkgcache *cache, enum s3_direction direction);

/* Points a transfer at the bucket's object for this store key. */
void s3_prepare_transfer(struct pkgcache *cache, const char *key, struct cache_transfer *transfer);
/*
 * Updates the bucket's availability from a finished transfer, and raises an alert if it went down.
 */
void s3_note_outcome(const struct cache_transfer *transfer);
