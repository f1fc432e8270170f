/* Syncs the database to disk off the loop, for API calls that must survive a power cut. */
#pragma once

#include "lib/base/error.h"
#include "lib/event/offload.h"

struct db_sync {
    /* A separate thread, so that no sync waits behind a policy compilation. */
    struct offload offload;
    struct database *database;
    int directory;
    /* The first failure is permanent, because Linux reports a lost write only once. */
    int failure;
};

MUST_CHECK int db_sync_open(struct db_sync *sync, struct database *database,
                            struct event_base *loop, struct error *error);

/*
 * Starts syncing all earlier commits. Returns a wait list whose result is an `int`, zero or a
 * negative errno. Returns NULL if the sync cannot be started.
 */
struct list *db_sync_start(struct db_sync *sync);
