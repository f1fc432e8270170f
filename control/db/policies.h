/*
 * The tables of policy sources and of ceilings. A policy is identified by the digest of its source.
 */
#pragma once

#include "control/db/db.h"

/* Whether the audit log holds the policy's text. */
bool db_policy_is_logged(struct control_db *db, const struct digest *digest);

/*
 * `logged_us` is the time when the text was written to the audit log, or 0 to leave that unchanged.
 */
MUST_CHECK int db_policy_put(struct control_db *db, const struct digest *digest, const char *source,
                             uint64_t logged_us);

/* Marks the policies that were logged up to `before_us` as missing from the audit log. */
void db_policies_mark_unlogged(struct control_db *db, uint64_t before_us);

/*
 * Returns the source of a policy that is in use and not in the log, or NULL. The caller frees it.
 */
char *db_policy_find_unlogged(struct control_db *db, struct digest *digest);

/*
 * Drops the source if nothing uses the policy. The digest stays, to show that the log has the text.
 */
void db_policy_drop_if_unused(struct control_db *db, const struct digest *digest);

/* Returns the last valid source of a tenant's ceiling, or NULL. The tenant "" means the site. */
json_t *db_ceiling_find(struct control_db *db, const char *tenant);

MUST_CHECK int db_ceiling_put(struct control_db *db, const char *tenant,
                              const struct digest *digest);
