/*
 * The table of snapshots and volumes, which is named `keepsakes` on disk. A row holds JSON metadata
 * with at least `id`, `name`, `tenant` and `created`. In these functions the tenant NULL matches
 * any tenant, and "" matches only what belongs to the operator.
 */
#pragma once

#include "control/db/db.h"

/* These numbers are stored. */
enum storage_kind {
    STORAGE_SNAPSHOT,
    STORAGE_VOLUME,
};

/* Returns an array of metadata, oldest first. */
json_t *db_storage_list(struct control_db *db, enum storage_kind kind, const char *tenant);

/*
 * Looks up by name or id, and returns NULL if nothing matches. Only an id matches across tenants.
 */
json_t *db_storage_find(struct control_db *db, enum storage_kind kind, const char *name,
                        const char *tenant);

/* Returns the number of rows, or -EIO. The tenant is compared without case, as in the config. */
int64_t db_storage_count(struct control_db *db, enum storage_kind kind, const char *tenant);

/* True only if the query succeeds and finds no row, so that a failure never causes a deletion. */
bool db_storage_is_absent(struct control_db *db, const char *id);

/* Inserts the row, or replaces the row with the same id. Fails if another row has the name. */
MUST_CHECK int db_storage_save(struct control_db *db, enum storage_kind kind,
                               const json_t *metadata);

MUST_CHECK int db_storage_delete(struct control_db *db, const char *id);
