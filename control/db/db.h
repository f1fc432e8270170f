/*
 * control's SQLite database, state.db: opening it and its schema. All of control's SQL is in this
 * folder, with one file for each group of tables. Each change is one statement, so the stored state
 * is consistent whenever the process dies. Text passed to a visitor is valid until the visitor
 * returns.
 */
#pragma once

#include "control/base/process.h"
#include "control/db/sync.h"
#include "lib/formats/json.h"
#include "lib/storage/database.h"

struct control_db {
    struct database *database;
    struct db_sync sync;
    uint32_t first_unused_address; /* every guest address below this one has been used */
};

/* Opens and migrates the database. A read-only process gets a copy in memory. */
MUST_CHECK int db_open(struct control_db *db, struct control_process *process, struct error *error);

/* SQLite's description of the last failure. */
static inline const char *db_failure(struct control_db *db)
{
    return database_error_message(db->database);
}

/* Parses the first column of each row into a new JSON array, and releases `rows`. */
json_t *db_collect_json(sqlite3_stmt *rows);
