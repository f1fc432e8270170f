/*
 * Keeps a table of advisories for each OSV feed. A feed is loaded when a policy first needs it, and
 * is then refreshed in the background.
 */
#pragma once

#include "lib/package/advisory.h"
#include "pkgcache/fetch/job.h"

/* Helper threads may read a table, but only the event loop changes the reference count. */
struct advisory_table {
    size_t users;
    struct store_object object;
    struct slice mapping;
};

MUST_CHECK int feeds_init(struct pkgcache *cache);

/* Starts loading the feed, unless that has started already. FEED_NONE is accepted. */
void feeds_start_loading(struct pkgcache *cache, unsigned feed);
/*
 * Returns true if the first attempt to load the feed is over, whether or not it succeeded.
 * Otherwise returns false, and calls the wait's `done` when the attempt ends.
 */
bool feeds_await(struct pkgcache *cache, unsigned feed, struct fetch_job_wait *wait);

/* Returns a borrowed table and the time at which it was last known to be current; or NULL and 0. */
struct advisory_table *feeds_find(const struct pkgcache *cache, unsigned feed,
                                  uint64_t *current_us);
void advisory_table_release(struct advisory_table **table);

/* Handles the supervisor's MESSAGE_ADVISORIES, which brings a feed's local archive. */
void feeds_handle(struct pkgcache *cache, struct message *message);
