/*
 * The shared client tokens that this gateway no longer accepts. A row names a client, and covers
 * every token that was made for it up to some time.
 */
#pragma once

#include "control/db/db.h"
#include "lib/audit/record.h"

#define EVERY_TENANT "*"

/* `name` may be an id. Also drops the rows from before `forget_before_us`. */
MUST_CHECK int db_revocation_put(struct control_db *db, const char *tenant, const char *name,
                                 uint64_t until_us, uint64_t forget_before_us);

/* Returns 1 if the client's token is revoked, 0 if it is not, and -EIO if that is not known. */
MUST_CHECK int db_revocation_find(struct control_db *db, const struct identity *client,
                                  uint64_t issued_us);

uint64_t db_revocations_count(struct control_db *db, const char *tenant);
