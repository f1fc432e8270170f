#include "control/db/storage.h"

json_t *db_storage_list(struct control_db *db, enum storage_kind kind, const char *tenant)
{
    return db_collect_json(database_query(
        db->database,
        "SELECT facts FROM keepsakes WHERE kind = ? AND (? OR tenant = ?) ORDER BY rowid",
        SQL_VALUES(SQL_INTEGER(kind), SQL_INTEGER(!tenant), SQL_TEXT(tenant ? tenant : ""))));
}

json_t *db_storage_find(struct control_db *db, enum storage_kind kind, const char *name,
                        const char *tenant)
{
    CLEANUP(json_release)
    json_t *found = db_collect_json(
        database_query(db->database,
                       "SELECT facts FROM keepsakes WHERE kind = ?1 AND (id = ?2 AND ?3 OR "
                       "?2 IN (id, name) AND tenant = ?4)",
                       SQL_VALUES(SQL_INTEGER(kind), SQL_TEXT(name), SQL_INTEGER(!tenant),
                                  SQL_TEXT(tenant ? tenant : ""))));
    return json_incref(json_array_get(found, 0));
}

int64_t db_storage_count(struct control_db *db, enum storage_kind kind, const char *tenant)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        db->database,
        "SELECT count(*) FROM keepsakes WHERE kind = ? AND (? OR tenant = ? COLLATE NOCASE)",
        SQL_VALUES(SQL_INTEGER(kind), SQL_INTEGER(!tenant), SQL_TEXT(tenant ? tenant : "")));

    return database_next(rows) ? (int64_t)database_integer(rows, 0) : -EIO;
}

bool db_storage_is_absent(struct control_db *db, const char *id)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(db->database, "SELECT count(*) FROM keepsakes WHERE id = ?",
                                        SQL_VALUES(SQL_TEXT(id)));
    return database_next(rows) && database_integer(rows, 0) == 0;
}

int db_storage_save(struct control_db *db, enum storage_kind kind, const json_t *metadata)
{
    CLEANUP(free_pointer) char *text = json_dumps(metadata, JSON_COMPACT);

    if (!text)
        return -ENOMEM;
    return database_run(db->database,
                        "INSERT INTO keepsakes VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT "
                        "(id) DO UPDATE SET facts = ?5",
                        SQL_VALUES(SQL_TEXT(json_text(metadata, "id")), SQL_INTEGER(kind),
                                   SQL_TEXT(json_text(metadata, "tenant")),
                                   SQL_TEXT(json_text(metadata, "name")), SQL_TEXT(text)));
}

int db_storage_delete(struct control_db *db, const char *id)
{
    return database_run(db->database, "DELETE FROM keepsakes WHERE id = ?",
                        SQL_VALUES(SQL_TEXT(id)));
}
