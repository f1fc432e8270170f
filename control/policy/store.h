/* Saves policy sources in the database, and keeps the text of each in the audit log. */
#pragma once

#include "control/policy/cache.h"

/*
 * Writes a compiled policy's text to the audit log, unless the log has it, and then to the
 * database. Fails with -ENOBUFS if the log is full.
 */
MUST_CHECK int policy_store_save(struct cached_policy *cached, struct error *error);

/* Logs again the policies in use whose text was refused by a full log, or pruned by `pruned_us`. */
void policy_store_log_missing(struct policy_cache *cache, uint64_t pruned_us);
