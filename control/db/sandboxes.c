#include "control/db/sandboxes.h"

int db_sandboxes_each(struct control_db *db, db_sandbox_visitor *visit, void *owner,
                      struct error *error)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(db->database,
                       "SELECT slot, generation, id, name, settings, source, address, created, "
                       "execs, running, token, launch, expires"
                       " FROM sandboxes LEFT JOIN policies ON digest = policy ORDER BY generation",
                       NULL);
    int step = SQLITE_ERROR;

    while (rows && (step = sqlite3_step(rows)) == SQLITE_ROW) {
        const struct db_sandbox row = {
            .handle = {(uint32_t)database_integer(rows, 0), (uint32_t)database_integer(rows, 1)},
            .id = database_text(rows, 2),
            .name = database_text(rows, 3),
            .settings = database_text(rows, 4),
            .policy_source = database_text(rows, 5),
            .address = (uint32_t)database_integer(rows, 6),
            .created_us = database_integer(rows, 7),
            .exec_count = database_integer(rows, 8),
            .running = database_integer(rows, 9) != 0,
            .token = database_text(rows, 10),
            .launch = database_text(rows, 11),
            .expires_us = database_integer(rows, 12),
        };
        int status = visit(owner, &row, error);
        if (status < 0)
            return FAIL_CONTEXT(error, status, "cannot load the sandbox %s", row.id);
    }
    /*
     * A partial list is a failure, because the supervisor would sweep away the missing sandboxes.
     */
    return step == SQLITE_DONE ? 0
                               : FAIL(error, -EIO, "cannot read the sandboxes: %s", db_failure(db));
}

int db_sandbox_insert(struct control_db *db, const struct db_sandbox *row, uint32_t *generation)
{
    const struct digest_hex policy = digest_format(&row->policy);
    const int status = database_run(
        db->database,
        "INSERT INTO sandboxes (slot, id, name, address, created, settings, policy,"
        " tenant, token, launch, expires) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        SQL_VALUES(SQL_INTEGER(row->handle.slot), SQL_TEXT(row->id), SQL_TEXT(row->name),
                   SQL_INTEGER(row->address), SQL_INTEGER(row->created_us), SQL_TEXT(row->settings),
                   SQL_TEXT(policy.text), SQL_TEXT(row->tenant), SQL_TEXT(row->token),
                   SQL_TEXT(row->launch), SQL_INTEGER(row->expires_us)));

    if (status == 0)
        *generation = (uint32_t)database_last_row_id(db->database);
    return status;
}

int db_sandbox_update(struct control_db *db, const struct db_sandbox *row)
{
    const struct digest_hex policy = digest_format(&row->policy);

    return database_run(
        db->database,
        "UPDATE sandboxes SET running = ?, policy = ?, execs = ?, launch = ? WHERE generation = ?",
        SQL_VALUES(SQL_INTEGER(row->running), SQL_TEXT(policy.text), SQL_INTEGER(row->exec_count),
                   SQL_TEXT(row->launch), SQL_INTEGER(row->handle.generation)));
}

int db_sandbox_update_vm(struct control_db *db, uint32_t generation, uint64_t exec_count,
                         const char *launch)
{
    return database_run(
        db->database, "UPDATE sandboxes SET execs = ?, launch = ? WHERE generation = ?",
        SQL_VALUES(SQL_INTEGER(exec_count), SQL_TEXT(launch), SQL_INTEGER(generation)));
}

int db_sandbox_rename(struct control_db *db, const struct db_sandbox *row)
{
    const struct digest_hex policy = digest_format(&row->policy);

    return database_run(db->database,
                        "UPDATE sandboxes SET name = ?, tenant = ?, settings = ?, created = ?, "
                        "policy = ? WHERE generation = ?",
                        SQL_VALUES(SQL_TEXT(row->name), SQL_TEXT(row->tenant),
                                   SQL_TEXT(row->settings), SQL_INTEGER(row->created_us),
                                   SQL_TEXT(policy.text), SQL_INTEGER(row->handle.generation)));
}

int db_sandbox_delete(struct control_db *db, uint32_t generation)
{
    return database_run(db->database, "DELETE FROM sandboxes WHERE generation = ?",
                        SQL_VALUES(SQL_INTEGER(generation)));
}

bool db_sandbox_find_id(struct control_db *db, const char *name, const char *tenant,
                        struct identity *identity)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        db->database,
        "SELECT id FROM names WHERE name = ?1 AND ?2 IN ('', tenant) ORDER BY generation DESC",
        SQL_VALUES(SQL_TEXT(name), SQL_TEXT(tenant)));
    return database_next(rows) && TEXT_COPY(identity->id, slice_of(database_text(rows, 0)));
}

uint32_t db_sandbox_next_generation(struct control_db *db)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        db->database,
        "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'sandboxes'", NULL);
    return database_next(rows) ? (uint32_t)database_integer(rows, 0) : 0;
}

uint32_t db_address_choose(struct control_db *db, uint32_t first, uint32_t last)
{
    db->first_unused_address = MAX(db->first_unused_address, first);
    CLEANUP(database_release)
    sqlite3_stmt *used = database_query(
        db->database, "SELECT address FROM addresses WHERE address >= ? ORDER BY address",
        SQL_VALUES(SQL_INTEGER(db->first_unused_address)));
    while (database_next(used) && database_integer(used, 0) == db->first_unused_address)
        db->first_unused_address++;
    if (db->first_unused_address <= last)
        return db->first_unused_address;

    CLEANUP(database_release)
    sqlite3_stmt *oldest = database_query(db->database,
                                          "SELECT address FROM addresses WHERE freed > 0"
                                          " AND +address BETWEEN ? AND ? ORDER BY freed LIMIT 1",
                                          SQL_VALUES(SQL_INTEGER(first), SQL_INTEGER(last)));
    return database_next(oldest) ? (uint32_t)database_integer(oldest, 0) : 0;
}

bool db_address_is_taken(struct control_db *db, uint32_t address)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(db->database, "SELECT 1 FROM addresses WHERE address = ? AND freed IS NULL",
                       SQL_VALUES(SQL_INTEGER(address)));
    return database_next(rows);
}
