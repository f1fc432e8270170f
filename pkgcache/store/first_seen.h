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

struct first_seen_db {
    pthread_mutex_t lock;
    sqlite3 *connection;
    sqlite3_stmt *find, *add, *list;
    unsigned unsaved;
};

MUST_CHECK int first_seen_open(struct first_seen_db *db, bool is_read_only, struct error *error);

/*
 * Notes that the file was seen at `now_us`, and returns the earliest time known for it. Also
 * appends that time to `lines`, as "TIME ID".
 */
uint64_t first_seen_record(struct first_seen_db *db, const struct package *package, uint64_t now_us,
                           struct buffer *lines);
/* Merges lines of "TIME ID", keeping the earlier time of each ID. Fails at the first bad line. */
MUST_CHECK int first_seen_merge(struct first_seen_db *db, struct slice lines);
void first_seen_flush(struct first_seen_db *db);

/*
 * Appends up to `most` lines for the IDs after `id`, and sets `id` to the last. Returns the count.
 */
size_t first_seen_list(struct first_seen_db *db, char *id, size_t id_size, size_t most,
                       struct buffer *out);
