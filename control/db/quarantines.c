#include "control/db/quarantines.h"

enum {
    QUARANTINES_MAX = 10000
};

uint64_t db_quarantine_find(struct control_db *db, const char *tenant, const char *name)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(db->database, "SELECT rowid FROM quarantines WHERE tenant = ? AND name = ?",
                       SQL_VALUES(SQL_TEXT(tenant), SQL_TEXT(name)));

    return database_next(rows) ? database_integer(rows, 0) : 0;
}

uint64_t db_quarantine_find_source(struct control_db *db, db_range_matcher *matches,
                                   const void *context)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        db->database, "SELECT rowid, source FROM quarantines WHERE source != ''", NULL);

    while (database_next(rows))
        if (matches(context, database_text(rows, 1)))
            return database_integer(rows, 0);
    return 0;
}

int db_quarantine_put(struct control_db *db, const char *tenant, const char *name,
                      const char *range)
{
    const int status = database_run(db->database,
                                    "INSERT INTO quarantines VALUES (?1, ?2, ?3)"
                                    " ON CONFLICT DO UPDATE SET source = ?3 WHERE source != ?3",
                                    SQL_VALUES(SQL_TEXT(tenant), SQL_TEXT(name), SQL_TEXT(range)));

    if (status < 0)
        return status;
    return database_run(db->database,
                        "DELETE FROM quarantines WHERE rowid IN"
                        " (SELECT rowid FROM quarantines ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                        SQL_VALUES(SQL_INTEGER(QUARANTINES_MAX)));
}

int db_quarantine_delete(struct control_db *db, uint64_t row)
{
    return database_run(db->database, "DELETE FROM quarantines WHERE rowid = ?",
                        SQL_VALUES(SQL_INTEGER(row)));
}
