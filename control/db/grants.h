/* The table of grants: approved targets that stay allowed for the life of a sandbox. */
#pragma once

#include "control/db/db.h"

/* With `needs_operator`, only a grant from the operator counts. */
bool db_grant_exists(struct control_db *db, uint32_t generation, const char *target,
                     bool needs_operator);

MUST_CHECK int db_grant_add(struct control_db *db, uint32_t generation, const char *target,
                            bool by_operator);

MUST_CHECK int db_grants_delete(struct control_db *db, uint32_t generation);

/* Returns an array of up to `limit` targets. */
json_t *db_grants_list(struct control_db *db, uint32_t generation, size_t limit);
