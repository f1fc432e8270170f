/*
 * Downloads one file into a job's temp file, from the registry or from the S3 bucket, and verifies
 * the file's hashes. Downloads wait in a queue, which limits how many run at once.
 */
#pragma once

#include "pkgcache/fetch/job.h"
#include "pkgcache/store/temp_file.h"

/* Starts zeroed. */
struct download_queue {
    struct list waiting;
    size_t running;
    uint8_t running_by_slot[SANDBOXES_MAX + 1];
};

struct cache_download {
    /* The owner sets these, and the transfer's `cache`, `fetch_context`, `url` and `options`. */
    const struct job_spec *spec;
    struct temp_file *temp;
    /*
     * Never called from within download_start(). The temp file is finished, unless the download
     * failed or the registry answered 304.
     */
    void (*done)(struct cache_download *download);
    struct cache_transfer transfer;

    struct error error;
    uint64_t modified_us; /* the registry's Last-Modified */
    bool is_from_bucket;
    uint64_t bucket_stored_us; /* when the gateway that uploaded the file first stored it */

    struct list queued; /* linked while the download waits to start; the owner may unlink it */
    struct checksums known_hashes;
    bool has_asked_bucket, has_asked_registry;
    bool repeats_failure; /* the registry was not asked; see failures.h */
    unsigned resume_count;
};

void download_start(struct cache_download *download);

/* The expected size of the file, or 0 if neither the index nor the server gave one. */
uint64_t download_size(const struct cache_download *download);

/*
 * Call this once the temp file has all its checksums. Sets the download's error if they are wrong.
 * Returns false if the bucket's copy was bad and the download has restarted from the registry, in
 * which case `done` is called again.
 */
bool download_verify(struct cache_download *download);

/* Records an alert about a file whose contents are not the expected ones. */
void download_alert(struct pkgcache *cache, const struct fetch_context *fetch_context,
                    enum reason reason, struct slice purl, const char *url);
