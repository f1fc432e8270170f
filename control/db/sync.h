/* Getting what control has stored onto the disk, for a call that may not answer before it is. */
#pragma once

#include "lib/base/database.h"

struct store_sync {
    struct offload offload; /* its own, so that no call waits behind the compiling of a policy */
    struct database *database;
    int directory;
    /* It stays, since Linux reports a lost write once and lets the next sync succeed. */
    int failure;
};

/* After the database has been opened. */
MUST_CHECK int store_sync_open(struct store_sync *sync, struct database *database,
                               struct event_base *loop, struct error *error);

/* Gives waiters that are resumed once all earlier commits are durable or `failure` is set; or NULL.
 */
struct list *store_sync_start(struct store_sync *sync);
