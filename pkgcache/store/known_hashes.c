#include "pkgcache/store/known_hashes.h"

void known_hashes_find(struct cache_store *store, const char *key, struct checksums *sums)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        store->database, "SELECT checksums FROM memories WHERE key = ?", SQL_VALUES(SQL_TEXT(key)));
    struct cursor cursor = cursor_over(database_next(rows) ? database_blob(rows, 0) : SLICE(""));

    checksums_unpack(&cursor, sums);
}

int known_hashes_save(struct cache_store *store, const char *key, const char *purl,
                      const struct checksums *sums)
{
    char storage[sizeof(*sums)];
    struct buffer packed = BUFFER_IN(storage);
    struct checksums kept = *sums;

    /*
     * A Go module is identified by the files in it. A proxy may rebuild the zip with other bytes.
     */
    if (kept.kinds & CHECKSUM_BIT(GO))
        kept.kinds = CHECKSUM_BIT(GO);
    checksums_pack(&kept, &packed);
    return database_run(store->database, "REPLACE INTO memories VALUES (?, ?, ?)",
                        SQL_VALUES(SQL_TEXT(key), SQL_TEXT(purl), SQL_BLOB(buffer_slice(&packed))));
}

void known_hashes_forget(struct cache_store *store, const char *key)
{
    ignore_result(database_run(store->database, "DELETE FROM memories WHERE key = ?",
                               SQL_VALUES(SQL_TEXT(key))));
}

bool known_hashes_next(struct cache_store *store, char key[KEY_MAX], char purl[PURL_MAX])
{
    char last[KEY_MAX];

    TEXT_COPY(last, slice_of(key));

    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        store->database, "SELECT key, purl FROM memories WHERE key > ? ORDER BY key LIMIT 1",
        SQL_VALUES(SQL_TEXT(last)));
    return database_next(rows) && text_copy(key, KEY_MAX, slice_of(database_text(rows, 0))) &&
           text_copy(purl, PURL_MAX, slice_of(database_text(rows, 1)));
}
