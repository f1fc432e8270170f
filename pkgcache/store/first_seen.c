#include "pkgcache/store/first_seen.h"

#include <inttypes.h>

#include "lib/base/database.h"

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

static bool prepare(struct seen *seen, const char *sql, sqlite3_stmt **statement)
{
    return sqlite3_prepare_v2(seen->connection, sql, -1, statement, NULL) == SQLITE_OK;
}

static int read_version(struct seen *seen)
{
    sqlite3_stmt *statement = NULL;
    int version =
        prepare(seen, "PRAGMA user_version", &statement) && sqlite3_step(statement) == SQLITE_ROW
            ? sqlite3_column_int(statement, 0)
            : -1;

    sqlite3_finalize(statement);
    return version;
}

int seen_open(struct seen *seen, bool is_read_only, struct error *error)
{
    *seen = (struct seen){.lock = PTHREAD_MUTEX_INITIALIZER};

    const int opened =
        (is_read_only ? database_connect_to_copy : database_connect)("seen.db", &seen->connection);
    const int version = opened == SQLITE_OK ? read_version(seen) : -1;
    if (version > FORMAT_VERSION)
        return FAIL(error, -ENOTSUP,
                    "cannot open seen.db: its format is version %d, and this Postern reads up to "
                    "%d; upgrade Postern",
                    version, FORMAT_VERSION);
    if (version < 0 || sqlite3_exec(seen->connection, settings, NULL, NULL, NULL) != SQLITE_OK ||
        (version == 0 && sqlite3_exec(seen->connection, schema, NULL, NULL, NULL) != SQLITE_OK) ||
        !prepare(seen, "SELECT time FROM seen WHERE id = ?", &seen->find) ||
        !prepare(seen, "REPLACE INTO seen VALUES (?, ?)", &seen->add) ||
        !prepare(seen, "SELECT id, time FROM seen WHERE id > ? ORDER BY id LIMIT ?", &seen->list))
        return FAIL(error, -EIO, "cannot open seen.db: %s", sqlite3_errmsg(seen->connection));
    return 0;
}

static void commit(struct seen *seen)
{
    if (!sqlite3_get_autocommit(seen->connection) &&
        sqlite3_exec(seen->connection, "COMMIT", NULL, NULL, NULL) != SQLITE_OK)
        sqlite3_exec(seen->connection, "ROLLBACK", NULL, NULL, NULL);
    seen->unsaved = 0;
}

/*
 * If a time cannot be saved, the file later counts as newly seen, which is the safe error for
 * min_age.
 */
static uint64_t note(struct seen *seen, struct slice id, uint64_t time_us)
{
    uint64_t known_us = UINT64_MAX;

    pthread_mutex_lock(&seen->lock);
    if (sqlite3_get_autocommit(seen->connection))
        sqlite3_exec(seen->connection, "BEGIN", NULL, NULL, NULL);
    sqlite3_bind_text(seen->find, 1, id.data, (int)id.size, SQLITE_STATIC);
    if (sqlite3_step(seen->find) == SQLITE_ROW)
        known_us = (uint64_t)sqlite3_column_int64(seen->find, 0);
    sqlite3_reset(seen->find);
    if (time_us < known_us) {
        sqlite3_bind_text(seen->add, 1, id.data, (int)id.size, SQLITE_STATIC);
        sqlite3_bind_int64(seen->add, 2, (int64_t)time_us);
        sqlite3_step(seen->add);
        sqlite3_reset(seen->add);
        if (++seen->unsaved == UNSAVED_MAX)
            commit(seen);
    }
    pthread_mutex_unlock(&seen->lock);
    return MIN(time_us, known_us);
}

/* The ID includes the hash, so a file that is replaced under the same version counts as new. */
uint64_t seen_date(struct seen *seen, const struct package *package, uint64_t now_us,
                   struct buffer *lines)
{
    const struct checksums *sums = &package->checksums;
    char id[PACKAGE_NAME_MAX + PACKAGE_VERSION_MAX + 64];

    TEXT_FORMAT(id, "%s %.*s %.*s %.*s", ecosystem_describe(package->ecosystem)->name,
                SLICE_ARGS(package->name), SLICE_ARGS(package->version), HASH_DIGITS,
                checksums_hex(sums, checksum_strongest(sums->kinds)).text);

    const uint64_t time_us = note(seen, slice_trim(slice_of(id)), now_us);
    buffer_format(lines, "%" PRIu64 " %.*s\n", time_us, SLICE_ARGS(slice_trim(slice_of(id))));
    return time_us;
}

int seen_merge(struct seen *seen, struct slice lines)
{
    struct slice line, time;
    uint64_t time_us;
    int status = 0;

    while (status == 0 && slice_next(&lines, '\n', &line)) {
        status = slice_cut(line, ' ', &time, &line) && line.size <= KIB
                     ? slice_to_number(time, 10, INT64_MAX, &time_us)
                     : -EINVAL;
        if (status == 0)
            note(seen, line, time_us);
    }
    seen_save(seen);
    return status;
}

void seen_save(struct seen *seen)
{
    pthread_mutex_lock(&seen->lock);
    commit(seen);
    pthread_mutex_unlock(&seen->lock);
}

size_t seen_list(struct seen *seen, char *id, size_t id_size, size_t most, struct buffer *out)
{
    size_t count = 0;

    pthread_mutex_lock(&seen->lock);
    sqlite3_bind_text(seen->list, 1, id, -1, SQLITE_TRANSIENT); // NOLINT(performance-no-int-to-ptr)
    sqlite3_bind_int64(seen->list, 2, (int64_t)most);
    for (; sqlite3_step(seen->list) == SQLITE_ROW; count++) {
        text_copy(id, id_size, slice_of((const char *)sqlite3_column_text(seen->list, 0)));
        buffer_format(out, "%lld %s\n", sqlite3_column_int64(seen->list, 1), id);
    }
    sqlite3_reset(seen->list);
    pthread_mutex_unlock(&seen->lock);
    return count;
}
