/* Filling a job's draft from the registry or the fleet, whichever has the file, and checking it. */
#pragma once

#include "pkgcache/draft.h"
#include "pkgcache/job.h"

struct download {
    /* Set by the owner, and so are the transfer's cache, errand, URL and manner. */
    const struct order *order;
    struct draft *draft;
    /* Unless it has failed or is unchanged, the draft is finished. Never from download_start(). */
    void (*done)(struct download *download);
    struct transfer transfer;

    struct failure failure;
    uint64_t modified_us; /* upstream's Last-Modified */
    bool is_from_fleet;
    uint64_t fleet_stored_us; /* when that one's first gateway got it */

    struct list queued; /* while it waits for its turn, and may be dropped */
    struct checksums remembered;
    bool has_asked_fleet, has_asked_registry;
};

void download_start(struct download *download);

/* How large the file will be: 0 if nobody has said. */
uint64_t download_size(const struct download *download);

/*
 * Once the draft has all its checksums: fails the download if they are wrong. Returns false if the
 * bytes were the fleet's and the registry is now asked instead, so that `done` comes again.
 */
bool download_verify(struct download *download);

/* The alert for a file that is not what it should be. */
void download_alert(struct pkgcache *cache, const struct errand *errand, enum reason reason,
                    struct slice purl, const char *url);
