/* SQLite, with a versioned schema and statements that are prepared once. */
#pragma once

#include <sqlite3.h>

#include "lib/base/error.h"
#include "lib/base/offload.h"
#include "lib/base/slice.h"

struct database;

/*
 * Opens or makes a database and brings it up to date. `migrations[n]` takes the schema from
 * version n to n + 1, and NULL ends the list. A newer database is refused. A commit survives the
 * death of the process at once, and reaches the disk about a second later, through `offload`.
 */
MUST_CHECK int database_open(struct database **database, const char *path,
                             const char *const *migrations, struct offload *offload,
                             struct error *error);
/* The same with a copy in memory, so that the files stay as they are. */
MUST_CHECK int database_open_copy(struct database **database, const char *path,
                                  const char *const *migrations, struct error *error);

/* For a file in the working directory, with no schema. Each returns SQLite's result code. */
MUST_CHECK int database_connect(const char *path, sqlite3 **connection);
MUST_CHECK int database_connect_to_copy(const char *path, sqlite3 **connection);

/* Moves all that the journal has into the database's file, if the disk allows. It blocks. */
void database_empty_journal(struct database *database);
/*
 * Makes every commit so far durable: SQLite has written each to its journal, and reuses that only
 * after a synced checkpoint. It blocks, and may be called on any thread.
 */
MUST_CHECK int database_sync_journal(const struct database *database);

struct sql_value {
    enum {
        SQL_END,
        SQL_IS_INTEGER,
        SQL_IS_TEXT,
        SQL_IS_BLOB
    } kind;
    int64_t integer;
    const char *text;
    struct slice bytes;
};

#define SQL_INTEGER(value) ((struct sql_value){.kind = SQL_IS_INTEGER, .integer = (int64_t)(value)})
#define SQL_TEXT(value) ((struct sql_value){.kind = SQL_IS_TEXT, .text = (value)})
#define SQL_BLOB(value) ((struct sql_value){.kind = SQL_IS_BLOB, .bytes = (value)})
#define SQL_VALUES(...) ((const struct sql_value[]){__VA_ARGS__, {0}})

/* In both, `sql` is a string literal, and `values` may be NULL. */
MUST_CHECK int database_run(struct database *database, const char *sql,
                            const struct sql_value *values);
/* Read the rows with database_next(), and release them with CLEANUP(database_release). */
sqlite3_stmt *database_query(struct database *database, const char *sql,
                             const struct sql_value *values);
/* A read that fails ends the process, which would otherwise act on part of what is stored. */
bool database_next(sqlite3_stmt *rows);
void database_release(sqlite3_stmt **rows);

/* Valid until the next row. NULL in the database is "". */
const char *database_text(sqlite3_stmt *rows, int column);
struct slice database_blob(sqlite3_stmt *rows, int column);
uint64_t database_integer(sqlite3_stmt *rows, int column);

/* Of the last INSERT. */
uint64_t database_last_row(struct database *database);

/* SQLite's words for the last failure. */
const char *database_failure(struct database *database);
