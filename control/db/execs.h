/* The table of commands. A row holds the JSON description that the API returns. */
#pragma once

#include "control/db/db.h"

/* Returns an array of one sandbox's commands: the command `number`, or all of them for 0. */
json_t *db_execs_load(struct control_db *db, uint32_t generation, uint64_t number,
                      bool only_running);

/* Inserts the command, or replaces the command that has the same `id`. */
MUST_CHECK int db_exec_save(struct control_db *db, uint32_t generation, const json_t *description);

/* Deletes all finished commands except the `kept` that ended last. */
void db_execs_prune(struct control_db *db, uint32_t generation, size_t kept);
