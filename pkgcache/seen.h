/*
 * When the gateway first saw each file that its registry gives no time for. It is a database of its
 * own, for the helper threads: they may all use it at once, and the loop may not.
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
 * Returns the earliest time that it has been given for the file, this one included, and appends
 * that to `lines` as "TIME ID".
 */
uint64_t seen_date(struct seen *seen, const struct package *package, uint64_t now_us,
                   struct buffer *lines);
/* Takes such lines, up to one that is not. */
MUST_CHECK int seen_merge(struct seen *seen, struct slice lines);
void seen_save(struct seen *seen);

/* Appends a line for each of the next `most` after `id`, and leaves the last one there. */
size_t seen_list(struct seen *seen, char *id, size_t id_size, size_t most, struct buffer *out);
