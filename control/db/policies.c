#include "control/db/policies.h"

bool db_policy_is_logged(struct control_db *db, const struct digest *digest)
{
    struct digest_hex hex = digest_format(digest);
    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(db->database, "SELECT 1 FROM policies WHERE digest = ? AND logged",
                       SQL_VALUES(SQL_TEXT(hex.text)));
    return database_next(rows);
}

int db_policy_put(struct control_db *db, const struct digest *digest, const char *source,
                  uint64_t logged_us)
{
    struct digest_hex hex = digest_format(digest);
    return database_run(db->database,
                        "INSERT INTO policies VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET "
                        "source = ?2, logged = max(logged, ?3) WHERE source IS NULL OR ?3",
                        SQL_VALUES(SQL_TEXT(hex.text), SQL_TEXT(source), SQL_INTEGER(logged_us)));
}

void db_policies_mark_unlogged(struct control_db *db, uint64_t before_us)
{
    ignore_result(database_run(db->database, "UPDATE policies SET logged = 0 WHERE logged <= ?",
                               SQL_VALUES(SQL_INTEGER(before_us))));
    ignore_result(database_run(db->database,
                               "DELETE FROM policies WHERE source IS NULL AND NOT logged", NULL));
}

char *db_policy_find_unlogged(struct control_db *db, struct digest *digest)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        db->database, "SELECT digest, source FROM policies WHERE source NOT NULL AND NOT logged",
        NULL);
    return database_next(rows) && digest_parse(slice_of(database_text(rows, 0)), digest) == 0
               ? strdup(database_text(rows, 1))
               : NULL;
}

void db_policy_drop_if_unused(struct control_db *db, const struct digest *digest)
{
    struct digest_hex hex = digest_format(digest);

    ignore_result(database_run(db->database,
                               "UPDATE policies SET source = NULL WHERE digest = ?1"
                               " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE policy = ?1)"
                               " AND NOT EXISTS (SELECT 1 FROM ceilings WHERE policy = ?1)",
                               SQL_VALUES(SQL_TEXT(hex.text))));
}

json_t *db_ceiling_find(struct control_db *db, const char *tenant)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        db->database,
        "SELECT source FROM ceilings JOIN policies ON digest = policy WHERE tenant = ?",
        SQL_VALUES(SQL_TEXT(tenant)));
    return database_next(rows) ? json_loads(database_text(rows, 0), 0, NULL) : NULL;
}

int db_ceiling_put(struct control_db *db, const char *tenant, const struct digest *digest)
{
    struct digest_hex hex = digest_format(digest);
    return database_run(db->database, "REPLACE INTO ceilings VALUES (?, ?)",
                        SQL_VALUES(SQL_TEXT(tenant), SQL_TEXT(hex.text)));
}
