#include "pkgcache/store/first_seen.h"

#include <inttypes.h>

#include "lib/storage/database.h"

enum {
    FORMAT_VERSION = 1,
    UNSAVED_MAX = 8192,
    HASH_DIGITS = 32,
};

/*
 * The database stops growing at 4 GiB. Files that are first seen after that never satisfy min_age.
 */
static const char settings[] =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;"
    "PRAGMA journal_size_limit = 4194304; PRAGMA max_page_count = 1048576";
static const char schema[] =
    "CREATE TABLE IF NOT EXISTS seen (id TEXT PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID;"
    "PRAGMA user_version = 1";

static bool prepare(struct first_seen_db *db, const char *sql, sqlite3_stmt **statement)
{
    return sqlite3_prepare_v2(db->connection, sql, -1, statement, NULL) == SQLITE_OK;
}

static int read_version(struct first_seen_db *db)
{
    sqlite3_stmt *statement = NULL;
    int version =
        prepare(db, "PRAGMA user_version", &statement) && sqlite3_step(statement) == SQLITE_ROW
            ? sqlite3_column_int(statement, 0)
            : -1;

    sqlite3_finalize(statement);
    return version;
}

int first_seen_open(struct first_seen_db *db, bool is_read_only, struct error *error)
{
    *db = (struct first_seen_db){.lock = PTHREAD_MUTEX_INITIALIZER};

    const int opened =
        (is_read_only ? database_connect_to_copy : database_connect)("seen.db", &db->connection);
    const int version = opened == SQLITE_OK ? read_version(db) : -1;
    if (version > FORMAT_VERSION)
        return FAIL(error, -ENOTSUP,
                    "cannot open seen.db: its format is version %d, and this Postern reads up to "
                    "%d; upgrade Postern",
                    version, FORMAT_VERSION);
    if (version < 0 || sqlite3_exec(db->connection, settings, NULL, NULL, NULL) != SQLITE_OK ||
        (version == 0 && sqlite3_exec(db->connection, schema, NULL, NULL, NULL) != SQLITE_OK) ||
        !prepare(db, "SELECT time FROM seen WHERE id = ?", &db->find) ||
        !prepare(db, "REPLACE INTO seen VALUES (?, ?)", &db->add) ||
        !prepare(db, "SELECT id, time FROM seen WHERE id > ? ORDER BY id LIMIT ?", &db->list))
        return FAIL(error, -EIO, "cannot open seen.db: %s", sqlite3_errmsg(db->connection));
    return 0;
}

static void commit(struct first_seen_db *db)
{
    if (!sqlite3_get_autocommit(db->connection) &&
        sqlite3_exec(db->connection, "COMMIT", NULL, NULL, NULL) != SQLITE_OK)
        sqlite3_exec(db->connection, "ROLLBACK", NULL, NULL, NULL);
    db->unsaved = 0;
}

/*
 * If a time cannot be saved, the file later counts as newly seen, which is the safe error for
 * min_age.
 */
static uint64_t record_time(struct first_seen_db *db, struct slice id, uint64_t time_us)
{
    uint64_t known_us = UINT64_MAX;

    pthread_mutex_lock(&db->lock);
    if (sqlite3_get_autocommit(db->connection))
        sqlite3_exec(db->connection, "BEGIN", NULL, NULL, NULL);
    sqlite3_bind_text(db->find, 1, id.data, (int)id.size, SQLITE_STATIC);
    if (sqlite3_step(db->find) == SQLITE_ROW)
        known_us = (uint64_t)sqlite3_column_int64(db->find, 0);
    sqlite3_reset(db->find);
    if (time_us < known_us) {
        sqlite3_bind_text(db->add, 1, id.data, (int)id.size, SQLITE_STATIC);
        sqlite3_bind_int64(db->add, 2, (int64_t)time_us);
        sqlite3_step(db->add);
        sqlite3_reset(db->add);
        if (++db->unsaved == UNSAVED_MAX)
            commit(db);
    }
    pthread_mutex_unlock(&db->lock);
    return MIN(time_us, known_us);
}

/* The ID includes the hash, so a file that is replaced under the same version counts as new. */
uint64_t first_seen_record(struct first_seen_db *db, const struct package *package, uint64_t now_us,
                           struct buffer *lines)
{
    const struct checksums *sums = &package->checksums;
    char id[PACKAGE_NAME_MAX + PACKAGE_VERSION_MAX + 64];

    TEXT_FORMAT(id, "%s %.*s %.*s %.*s", ecosystem_describe(package->ecosystem)->name,
                SLICE_ARGS(package->name), SLICE_ARGS(package->version), HASH_DIGITS,
                checksums_hex(sums, checksum_strongest(sums->kinds)).text);

    const uint64_t time_us = record_time(db, slice_trim(slice_of(id)), now_us);
    buffer_format(lines, "%" PRIu64 " %.*s\n", time_us, SLICE_ARGS(slice_trim(slice_of(id))));
    return time_us;
}

int first_seen_merge(struct first_seen_db *db, struct slice lines)
{
    struct slice line, time;
    uint64_t time_us;
    int status = 0;

    while (status == 0 && slice_next(&lines, '\n', &line)) {
        status = slice_cut(line, ' ', &time, &line) && line.size <= KIB
                     ? slice_to_number(time, 10, INT64_MAX, &time_us)
                     : -EINVAL;
        if (status == 0)
            record_time(db, line, time_us);
    }
    first_seen_flush(db);
    return status;
}

void first_seen_flush(struct first_seen_db *db)
{
    pthread_mutex_lock(&db->lock);
    commit(db);
    pthread_mutex_unlock(&db->lock);
}

size_t first_seen_list(struct first_seen_db *db, char *id, size_t id_size, size_t most,
                       struct buffer *out)
{
    size_t count = 0;

    pthread_mutex_lock(&db->lock);
    sqlite3_bind_text(db->list, 1, id, -1, SQLITE_TRANSIENT); // NOLINT(performance-no-int-to-ptr)
    sqlite3_bind_int64(db->list, 2, (int64_t)most);
    for (; sqlite3_step(db->list) == SQLITE_ROW; count++) {
        text_copy(id, id_size, slice_of((const char *)sqlite3_column_text(db->list, 0)));
        buffer_format(out, "%lld %s\n", sqlite3_column_int64(db->list, 1), id);
    }
    sqlite3_reset(db->list);
    pthread_mutex_unlock(&db->lock);
    return count;
}
