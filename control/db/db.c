#include "control/db/db.h"

#include "control/vm/vm.h"
#include "lib/base/text.h"

static const char *const migrations[] = {
    "CREATE TABLE policies (digest TEXT PRIMARY KEY, source TEXT);"
    "CREATE TABLE addresses (address INTEGER PRIMARY KEY, freed INTEGER);"
    "CREATE INDEX addresses_by_age ON addresses (freed);"
    "CREATE TABLE sandboxes ("
    "  generation INTEGER PRIMARY KEY AUTOINCREMENT, slot INTEGER NOT NULL, id TEXT NOT NULL,"
    "  name TEXT NOT NULL, address INTEGER NOT NULL, created INTEGER NOT NULL,"
    "  settings TEXT NOT NULL, policy TEXT NOT NULL, running INTEGER NOT NULL DEFAULT 0,"
    "  execs INTEGER NOT NULL DEFAULT 0, tenant TEXT NOT NULL, token TEXT NOT NULL);"
    "CREATE INDEX sandboxes_by_policy ON sandboxes (policy);"
    "CREATE TABLE ceilings (tenant TEXT PRIMARY KEY, policy TEXT NOT NULL);"
    "CREATE TABLE tokens (id TEXT PRIMARY KEY, digest TEXT NOT NULL UNIQUE, name TEXT NOT NULL,"
    "  role TEXT NOT NULL, tenant TEXT NOT NULL, created INTEGER NOT NULL);"
    "CREATE TABLE names (name TEXT NOT NULL, tenant TEXT NOT NULL, id TEXT NOT NULL,"
    "  generation INTEGER NOT NULL, PRIMARY KEY (name, tenant));"
    "CREATE INDEX names_by_age ON names (generation);"
    "CREATE TRIGGER added AFTER INSERT ON sandboxes BEGIN"
    "  REPLACE INTO addresses VALUES (new.address, NULL);"
    "END;"
    "CREATE TRIGGER started AFTER UPDATE ON sandboxes WHEN new.running AND NOT old.running BEGIN"
    "  REPLACE INTO names VALUES (new.name, new.tenant, new.id, new.generation);"
    "  DELETE FROM names WHERE generation < new.generation - 1000000;"
    "END;"
    "CREATE TRIGGER retired AFTER DELETE ON sandboxes BEGIN"
    "  REPLACE INTO addresses SELECT old.address, coalesce(max(freed), 0) + 1 FROM addresses;"
    "END",

    "ALTER TABLE sandboxes ADD launch TEXT;"
    "CREATE TABLE execs (generation INTEGER, number INTEGER, running INTEGER NOT NULL,"
    "  facts TEXT NOT NULL, PRIMARY KEY (generation, number)) WITHOUT ROWID;"
    "CREATE TRIGGER emptied AFTER DELETE ON sandboxes BEGIN"
    "  DELETE FROM execs WHERE generation = old.generation;"
    "END;"
    "CREATE TABLE keepsakes (id TEXT PRIMARY KEY, kind INTEGER NOT NULL, tenant TEXT NOT NULL,"
    "  name TEXT NOT NULL, facts TEXT NOT NULL, UNIQUE (kind, tenant, name))",

    "ALTER TABLE policies ADD logged INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE grants (generation INTEGER, target TEXT, by_operator INTEGER NOT NULL,"
    "  PRIMARY KEY (generation, target)) WITHOUT ROWID;"
    "CREATE TRIGGER revoked AFTER DELETE ON sandboxes BEGIN"
    "  DELETE FROM grants WHERE generation = old.generation;"
    "END",

    "CREATE TABLE quarantines (tenant TEXT NOT NULL, name TEXT NOT NULL, source TEXT NOT NULL,"
    "  UNIQUE (tenant, name))",
    NULL,
};

int store_open(struct control *control, struct error *error)
{
    if (control_is_read_only(control))
        return database_open_copy(&control->database, "state.db", migrations, error);

    int status =
        database_open(&control->database, "state.db", migrations, &control->offload, error);

    /* In KiB. A larger one would only fill with the names and addresses of sandboxes long gone. */
    if (status == 0 && database_run(control->database, "PRAGMA cache_size = -256", NULL) < 0)
        return FAIL(error, -EIO, "cannot open state.db: %s", database_failure(control->database));
    return status < 0 ? status
                      : store_sync_open(&control->store_sync, control->database,
                                        control->worker.loop, error);
}

int store_each_sandbox(struct control *control, store_visitor *visit, struct error *error)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(control->database,
                       "SELECT slot, generation, id, name, settings, source, address, created, "
                       "execs, running, token, launch"
                       " FROM sandboxes LEFT JOIN policies ON digest = policy ORDER BY generation",
                       NULL);
    int step = SQLITE_ERROR;

    while (rows && (step = sqlite3_step(rows)) == SQLITE_ROW) {
        const struct stored_sandbox stored = {
            .handle = {(uint32_t)database_integer(rows, 0), (uint32_t)database_integer(rows, 1)},
            .id = database_text(rows, 2),
            .name = database_text(rows, 3),
            .settings = database_text(rows, 4),
            .policy_source = database_text(rows, 5),
            .address = (uint32_t)database_integer(rows, 6),
            .created_us = database_integer(rows, 7),
            .execs = database_integer(rows, 8),
            .running = database_integer(rows, 9) != 0,
            .token = database_text(rows, 10),
            .launch = database_text(rows, 11),
        };
        int status = visit(control, &stored, error);
        if (status < 0)
            return FAIL_CONTEXT(error, status, "cannot load the sandbox %s", stored.id);
    }
    /* To go on with some of them would be to sweep the others away. */
    return step == SQLITE_DONE ? 0
                               : FAIL(error, -EIO, "cannot read the sandboxes: %s",
                                      database_failure(control->database));
}

static char *spell_launch(const struct sandbox *sandbox)
{
    return sandbox->vm ? json_dumps(sandbox->vm->facts, JSON_COMPACT) : strdup("");
}

int store_add_sandbox(struct control *control, struct sandbox *sandbox)
{
    struct link_message *link = &sandbox->link;
    struct digest_hex policy = digest_format(&sandbox->policy->digest);
    CLEANUP(free_pointer) char *launch = spell_launch(sandbox);
    int status =
        !launch ? -ENOMEM
                : database_run(
                      control->database,
                      "INSERT INTO sandboxes (slot, id, name, address, created, settings, policy,"
                      " tenant, token, launch) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                      SQL_VALUES(SQL_INTEGER(link->handle.slot), SQL_TEXT(link->identity.id),
                                 SQL_TEXT(link->identity.name), SQL_INTEGER(link->address),
                                 SQL_INTEGER(sandbox->created_us), SQL_TEXT(sandbox->settings),
                                 SQL_TEXT(policy.text), SQL_TEXT(link->identity.tenant),
                                 SQL_TEXT(sandbox->token), SQL_TEXT(launch)));

    link->handle.generation = (uint32_t)database_last_row(control->database);
    return status;
}

int store_update_sandbox(struct control *control, const struct sandbox *sandbox)
{
    struct digest_hex policy = digest_format(&sandbox->policy->digest);

    CLEANUP(free_pointer) char *launch = spell_launch(sandbox);

    return !launch
               ? -ENOMEM
               : database_run(control->database,
                              "UPDATE sandboxes SET running = ?, policy = ?, execs = ?, launch = ?"
                              " WHERE generation = ?",
                              SQL_VALUES(SQL_INTEGER(sandbox->state == SANDBOX_RUNNING),
                                         SQL_TEXT(policy.text),
                                         SQL_INTEGER(sandbox->vm ? sandbox->vm->execs_made : 0),
                                         SQL_TEXT(launch),
                                         SQL_INTEGER(sandbox->link.handle.generation)));
}

int store_rename_sandbox(struct control *control, const struct sandbox *sandbox)
{
    const struct identity *identity = &sandbox->link.identity;

    return database_run(
        control->database,
        "UPDATE sandboxes SET name = ?, tenant = ?, settings = ?, created = ? WHERE generation = ?",
        SQL_VALUES(SQL_TEXT(identity->name), SQL_TEXT(identity->tenant),
                   SQL_TEXT(sandbox->settings), SQL_INTEGER(sandbox->created_us),
                   SQL_INTEGER(sandbox->link.handle.generation)));
}

int store_retire_sandbox(struct control *control, const struct sandbox *sandbox)
{
    return database_run(control->database, "DELETE FROM sandboxes WHERE generation = ?",
                        SQL_VALUES(SQL_INTEGER(sandbox->link.handle.generation)));
}

uint32_t store_next_generation(struct control *control)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        control->database,
        "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'sandboxes'", NULL);
    return database_next(rows) ? (uint32_t)database_integer(rows, 0) : 0;
}

bool store_find_id(struct control *control, const char *name, const char *tenant,
                   struct identity *identity)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        control->database,
        "SELECT id FROM names WHERE name = ?1 AND ?2 IN ('', tenant) ORDER BY generation DESC",
        SQL_VALUES(SQL_TEXT(name), SQL_TEXT(tenant)));
    return database_next(rows) && TEXT_COPY(identity->id, slice_of(database_text(rows, 0)));
}

uint32_t store_choose_address(struct control *control)
{
    const uint32_t first = control_first_address(control), last = control_last_address(control);

    control->fresh_address = MAX(control->fresh_address, first);
    CLEANUP(database_release)
    sqlite3_stmt *used = database_query(
        control->database, "SELECT address FROM addresses WHERE address >= ? ORDER BY address",
        SQL_VALUES(SQL_INTEGER(control->fresh_address)));
    while (database_next(used) && database_integer(used, 0) == control->fresh_address)
        control->fresh_address++;
    if (control->fresh_address <= last)
        return control->fresh_address;

    CLEANUP(database_release)
    sqlite3_stmt *oldest = database_query(control->database,
                                          "SELECT address FROM addresses WHERE freed > 0"
                                          " AND +address BETWEEN ? AND ? ORDER BY freed LIMIT 1",
                                          SQL_VALUES(SQL_INTEGER(first), SQL_INTEGER(last)));
    return database_next(oldest) ? (uint32_t)database_integer(oldest, 0) : 0;
}

bool store_address_is_taken(struct control *control, uint32_t address)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        control->database, "SELECT 1 FROM addresses WHERE address = ? AND freed IS NULL",
        SQL_VALUES(SQL_INTEGER(address)));
    return database_next(rows);
}

bool store_has_logged_policy(struct control *control, const struct digest *digest)
{
    struct digest_hex hex = digest_format(digest);
    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(control->database, "SELECT 1 FROM policies WHERE digest = ? AND logged",
                       SQL_VALUES(SQL_TEXT(hex.text)));
    return database_next(rows);
}

int store_put_policy(struct control *control, const struct digest *digest, const char *source,
                     uint64_t logged_us)
{
    struct digest_hex hex = digest_format(digest);
    return database_run(control->database,
                        "INSERT INTO policies VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET "
                        "source = ?2, logged = max(logged, ?3) WHERE source IS NULL OR ?3",
                        SQL_VALUES(SQL_TEXT(hex.text), SQL_TEXT(source), SQL_INTEGER(logged_us)));
}

void store_forget_logging(struct control *control, uint64_t before_us)
{
    ignore_result(database_run(control->database,
                               "UPDATE policies SET logged = 0 WHERE logged <= ?",
                               SQL_VALUES(SQL_INTEGER(before_us))));
    ignore_result(database_run(control->database,
                               "DELETE FROM policies WHERE source IS NULL AND NOT logged", NULL));
}

char *store_find_unlogged_policy(struct control *control, struct digest *digest)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        control->database,
        "SELECT digest, source FROM policies WHERE source NOT NULL AND NOT logged", NULL);
    return database_next(rows) && digest_parse(slice_of(database_text(rows, 0)), digest) == 0
               ? strdup(database_text(rows, 1))
               : NULL;
}

void store_tidy_policy(struct control *control, const struct digest *digest)
{
    struct digest_hex hex = digest_format(digest);

    ignore_result(database_run(control->database,
                               "UPDATE policies SET source = NULL WHERE digest = ?1"
                               " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE policy = ?1)"
                               " AND NOT EXISTS (SELECT 1 FROM ceilings WHERE policy = ?1)",
                               SQL_VALUES(SQL_TEXT(hex.text))));
}

json_t *store_find_ceiling(struct control *control, const char *tenant)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        control->database,
        "SELECT source FROM ceilings JOIN policies ON digest = policy WHERE tenant = ?",
        SQL_VALUES(SQL_TEXT(tenant)));
    return database_next(rows) ? json_loads(database_text(rows, 0), 0, NULL) : NULL;
}

int store_put_ceiling(struct control *control, const char *tenant, const struct digest *digest)
{
    struct digest_hex hex = digest_format(digest);
    return database_run(control->database, "REPLACE INTO ceilings VALUES (?, ?)",
                        SQL_VALUES(SQL_TEXT(tenant), SQL_TEXT(hex.text)));
}
