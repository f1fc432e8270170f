/* What became of each changed file of a workspace: an array of {path, change, size, remark}. */
#pragma once

#include "cli/transfer.h"

/* Returns the entry. `remark` may be NULL. */
json_t *report_add(json_t *changes, struct slice path, const char *change, const char *remark);

/* On stderr. */
void report_print(const json_t *changes, bool as_json);

/* Has the gateway write a `file` record for each. */
MUST_CHECK int report_record(const json_t *changes, const struct remote *remote,
                             struct error *error);
