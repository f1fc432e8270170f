/* The advisories of each of OSV's archives: loaded when a policy first needs them, and from then on
 * kept current in the background. */
#pragma once

#include "lib/package/advisory.h"
#include "pkgcache/job.h"

/* Shared with the helper threads, and counted on the loop. */
struct advisory_table {
    size_t users;
    struct object object;
    struct slice mapping;
};

MUST_CHECK int feeds_init(struct pkgcache *cache);

/* Starts to load it, if nobody has. */
void feeds_want(struct pkgcache *cache, enum feed feed);
/* Returns false, and calls the wait's `done` later, while the first try to load it goes on. */
bool feeds_await(struct pkgcache *cache, enum feed feed, struct job_wait *wait);

/* NULL if there is none, and then `current_us` is 0. */
struct advisory_table *feeds_find(const struct pkgcache *cache, enum feed feed,
                                  uint64_t *current_us);
void advisory_table_release(struct advisory_table **table);

/* Takes the supervisor's MESSAGE_ADVISORIES. */
void feeds_handle(struct pkgcache *cache, struct message *message);
