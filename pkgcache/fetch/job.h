/*
 * A job puts one file into the store, by download or by transforming another file. All requests
 * that need the same file wait for the same job.
 */
#pragma once

#include "pkgcache/http/transfer.h"
#include "pkgcache/index/catalog.h"
#include "pkgcache/store/metadata.h"

/* Adds a checksum that cannot be computed while the file streams in. Runs on a helper thread. */
typedef int digest_function(int file, struct checksums *sums);

struct job_spec {
    enum store_entry_kind kind;
    const char *key, *url;

    /* For a document. A 404 is stored as an ENTRY_ABSENCE. */
    struct fetch_options options;
    uint64_t lifetime_ms;

    /* For an index or a package. */
    struct checksums expected;
    uint64_t size;     /* 0 if unknown */
    uint64_t size_max; /* the largest file that this caller accepts */
    unsigned more_kinds;
    digest_function *add_digest;
    const struct package_metadata *metadata; /* the job adds the checksums and Last-Modified */

    struct transform *transform; /* job_await() takes ownership, even when it fails */
};

struct fetch_job;

struct fetch_job_wait {
    struct list link;
    struct fetch_job *job;           /* NULL while not waiting for a job */
    struct upstream_status upstream; /* set before `done` */
    /* If the error's reason is REASON_NONE, the store now has an entry for the key. */
    void (*done)(struct fetch_job_wait *wait, const struct error *error);
};

/*
 * Joins the job for this spec, starting one if none is running. The wait's `done` is called later,
 * from the event loop. Fails with -EBUSY if there are too many jobs.
 */
MUST_CHECK int job_await(struct pkgcache *cache, const struct job_spec *spec,
                         const struct fetch_context *fetch_context, struct fetch_job_wait *wait);
/*
 * Stops waiting. A transfer that has started continues, so that a client which times out and
 * retries gets further.
 */
void job_stop_waiting(struct fetch_job_wait *wait);

/* The bytes received so far, which are not yet verified; and the final size, or 0 if unknown. */
uint64_t job_received(const struct fetch_job *job);
uint64_t job_size(const struct fetch_job *job);
/* Returns a read-only descriptor of the partial file, which the caller closes. */
MUST_CHECK int job_peek(const struct fetch_job *job);

/*
 * Call this when a document could not be revalidated. For a while, requests then get the stored
 * version without waiting for the registry.
 */
void job_back_off(struct pkgcache *cache, const char *key, uint64_t lifetime_ms);
