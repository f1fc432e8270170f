/* The table of quarantines that outlast their sandboxes. A row id of 0 means no row. */
#pragma once

#include "control/db/db.h"

uint64_t db_quarantine_find(struct control_db *db, const char *tenant, const char *name);

typedef bool db_range_matcher(const void *context, const char *range);

/* Returns the first quarantined source whose address range `matches` accepts. */
uint64_t db_quarantine_find_source(struct control_db *db, db_range_matcher *matches,
                                   const void *context);

/* `range` is empty except for a source. The oldest rows are dropped when the table is full. */
MUST_CHECK int db_quarantine_put(struct control_db *db, const char *tenant, const char *name,
                                 const char *range);

MUST_CHECK int db_quarantine_delete(struct control_db *db, uint64_t row);
