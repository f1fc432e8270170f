#include "control/db/grants.h"

bool db_grant_exists(struct control_db *db, uint32_t generation, const char *target,
                     bool needs_operator)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        db->database,
        "SELECT 1 FROM grants WHERE generation = ? AND target = ? AND by_operator >= ?",
        SQL_VALUES(SQL_INTEGER(generation), SQL_TEXT(target), SQL_INTEGER(needs_operator)));
    return database_next(rows);
}

int db_grant_add(struct control_db *db, uint32_t generation, const char *target, bool by_operator)
{
    return database_run(
        db->database,
        "INSERT INTO grants VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET "
        "by_operator = max(by_operator, ?3)",
        SQL_VALUES(SQL_INTEGER(generation), SQL_TEXT(target), SQL_INTEGER(by_operator)));
}

int db_grants_delete(struct control_db *db, uint32_t generation)
{
    return database_run(db->database, "DELETE FROM grants WHERE generation = ?",
                        SQL_VALUES(SQL_INTEGER(generation)));
}

json_t *db_grants_list(struct control_db *db, uint32_t generation, size_t limit)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(db->database, "SELECT target FROM grants WHERE generation = ? LIMIT ?",
                       SQL_VALUES(SQL_INTEGER(generation), SQL_INTEGER(limit)));
    json_t *targets = json_array();

    while (database_next(rows))
        json_array_append_new(targets, json_string(database_text(rows, 0)));
    return targets;
}
