#include "control/db/execs.h"

json_t *db_execs_load(struct control_db *db, uint32_t generation, uint64_t number,
                      bool only_running)
{
    return db_collect_json(database_query(
        db->database,
        "SELECT facts FROM execs WHERE generation = ? AND number BETWEEN ? AND ? AND running >= ? "
        "ORDER BY number",
        SQL_VALUES(SQL_INTEGER(generation), SQL_INTEGER(number),
                   SQL_INTEGER(number ? number : UINT32_MAX), SQL_INTEGER(only_running))));
}

int db_exec_save(struct control_db *db, uint32_t generation, const json_t *description)
{
    CLEANUP(free_pointer) char *text = json_dumps(description, JSON_COMPACT);

    if (!text)
        return -ENOMEM;
    return database_run(
        db->database, "REPLACE INTO execs VALUES (?, ?, ?, ?)",
        SQL_VALUES(SQL_INTEGER(generation), SQL_INTEGER(json_count(description, "id")),
                   SQL_INTEGER(!json_object_get(description, "ended")), SQL_TEXT(text)));
}

void db_execs_prune(struct control_db *db, uint32_t generation, size_t kept)
{
    ignore_result(database_run(
        db->database,
        "DELETE FROM execs WHERE generation = ?1 AND number IN ("
        "  SELECT number FROM execs WHERE generation = ?1 AND NOT running"
        "  ORDER BY json_extract(facts, '$.ended') DESC, number DESC LIMIT -1 OFFSET ?2)",
        SQL_VALUES(SQL_INTEGER(generation), SQL_INTEGER(kept))));
}
