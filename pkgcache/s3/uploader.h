/*
 * Uploads the store's entries to the bucket, a few at a time. The store records which entries have
 * been uploaded, so an outage or a restart loses none, and a gateway that joins a fleet uploads its
 * whole cache.
 */
#pragma once

#include "pkgcache/pkgcache.h"

struct s3_uploader {
    struct pkgcache *cache;
    struct timer timer;
    size_t upload_count;
    char last_sent[KEY_MAX]; /* how far this pass over the store's keys has come */
    bool has_ended_pass;
};

/* The uploader then runs for the life of the process, and idles while no bucket is configured. */
void s3_uploader_start(struct s3_uploader *uploader, struct pkgcache *cache);
