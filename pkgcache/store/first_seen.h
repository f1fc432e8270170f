/*
 * Records when the gateway first saw each file whose registry gives no publication time, for
 * min_age. This is a separate database (seen.db) that blocks on the disk: any helper thread may use
 * it, but the event loop must not.
 */
#pragma once

#include <pthread.h>
#include <sqlite3.h>

#include "lib/base/error.h"
#include "lib/package/package.h"

struct seen {
    pthread_mutex_t lock;
    sqlite3 *connection;
    sqlite3_stmt *find, *add, *list;
    unsigned unsaved;
};

MUST_CHECK int seen_open(struct seen *seen, bool is_read_only, struct error *error);

/*
 * Notes that the file was seen at `now_us`, and returns the earliest time known for it. Also
 * appends that time to `lines`, as "TIME ID".
 */
uint64_t seen_date(struct seen *seen, const struct package *package, uint64_t now_us,
                   struct buffer *lines);
/* Merges lines of "TIME ID", keeping the earlier time of each ID. Fails at the first bad line. */
MUST_CHECK int seen_merge(struct seen *seen, struct slice lines);
void seen_save(struct seen *seen);

/*
 * Appends up to `most` lines for the IDs after `id`, and sets `id` to the last. Returns the count.
 */
size_t seen_list(struct seen *seen, char *id, size_t id_size, size_t most, struct buffer *out);
