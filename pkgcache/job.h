/* Getting one file into the store, once, for all who wait for it. */
#pragma once

#include "pkgcache/facts.h"
#include "pkgcache/index/catalog.h"
#include "pkgcache/transfer.h"

/* Adds a checksum that takes more than one pass over the bytes. It runs on a helper thread. */
typedef int measurer(int file, struct checksums *sums);

struct order {
    enum entry_kind kind;
    const char *key, *url;

    /* A document. A 404 leaves an entry of its absence. */
    struct manner manner;
    uint64_t lifetime_ms;

    /* An index or a package. */
    struct checksums expected;
    uint64_t size;     /* 0 if it is not known */
    uint64_t size_max; /* that this caller would take */
    unsigned more_kinds;
    measurer *measure;
    const struct package_facts *facts; /* the job fills in what only the download can tell */

    struct derivation *derivation; /* which job_await() takes, whatever comes of it */
};

struct job;

struct job_wait {
    struct list link;
    struct job *job; /* NULL while it waits for none */
    /* On success the store has an entry for the key. */
    void (*done)(struct job_wait *wait, const struct failure *failure);
};

/* Joins the job for this order, or starts it. `done` is called later, from the loop. Fails with
 * -EBUSY if there is no room for another. */
MUST_CHECK int job_await(struct pkgcache *cache, const struct order *order,
                         const struct errand *errand, struct job_wait *wait);
/* A transfer that has begun goes on, so that a client which times out and retries gets further. */
void job_leave(struct job_wait *wait);

/* How much of a file has arrived, unverified, and how much there will be: 0 if nobody has said. */
uint64_t job_received(const struct job *job);
uint64_t job_size(const struct job *job);
/* Opens it to read. */
MUST_CHECK int job_peek(const struct job *job);

/* After a document could not be renewed, requests get the stored one at once for a while. */
void job_back_off(struct pkgcache *cache, const char *key, uint64_t lifetime_ms);
