#include "pkgcache/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"

#define DRAFT_SUFFIX ".part"

static const char *const migrations[] = {
    "CREATE TABLE objects (digest TEXT PRIMARY KEY, size INTEGER NOT NULL, used INTEGER NOT NULL);"
    "CREATE INDEX objects_by_use ON objects (used);"
    "CREATE TABLE entries (key TEXT PRIMARY KEY, digest TEXT NOT NULL, etag TEXT NOT NULL,"
    "  last_modified TEXT NOT NULL, purl TEXT NOT NULL);"
    "CREATE INDEX entries_by_digest ON entries (digest);"
    "CREATE INDEX documents ON entries (key) WHERE purl = '';"
    "CREATE TRIGGER evicted AFTER DELETE ON objects BEGIN"
    "  DELETE FROM entries WHERE digest = old.digest;"
    "END",
    NULL,
};

static bool find_oldest(struct store *store, struct digest_hex *name, uint64_t *size)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        store->database, "SELECT digest, size FROM objects WHERE used < ? ORDER BY used LIMIT 1",
        SQL_VALUES(SQL_INTEGER(store->clock)));

    if (!database_next(rows))
        return false;
    *size = database_integer(rows, 1);
    return TEXT_COPY(name->text, slice_of(database_text(rows, 0)));
}

/* A row comes before its file and goes after it, so no file is ever left uncounted. */
static void evict(struct store *store)
{
    struct digest_hex name;
    uint64_t size;

    while (store->size > store->size_max && find_oldest(store, &name, &size) &&
           (unlinkat(store->directory, name.text, 0) == 0 || errno == ENOENT) &&
           database_run(store->database, "DELETE FROM objects WHERE digest = ?",
                        SQL_VALUES(SQL_TEXT(name.text))) == 0)
        store->size -= MIN(size, store->size);
}

static int take_stock(struct store *store)
{
    CLEANUP(listing_free) struct listing drafts = {0};
    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(store->database, "SELECT sum(size), max(used) FROM objects", NULL);
    int status =
        database_next(rows) ? directory_list(store->directory, DRAFT_SUFFIX, &drafts) : -EIO;

    if (status < 0)
        return status;
    store->size = database_integer(rows, 0);
    store->clock = database_integer(rows, 1) + 1;
    for (size_t i = 0; i < drafts.count; i++)
        unlinkat(store->directory, drafts.names[i], 0);
    return 0;
}

int store_open(struct store *store, int home, uint64_t size_max, struct offload *offload,
               struct error *error)
{
    int status = database_open(&store->database, "index.db", migrations, offload, error);
    if (status < 0)
        return status;

    store->size_max = size_max;
    store->directory = directory_make(home, "sha256", 0750);
    status = store->directory < 0 ? store->directory : take_stock(store);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot open the package cache");
    evict(store);
    return 0;
}

bool store_has(const struct store *store, const struct object *object)
{
    struct stat facts;
    return fstatat(store->directory, digest_format(&object->digest).text, &facts, 0) == 0 &&
           (uint64_t)facts.st_size == object->size;
}

int store_read(struct store *store, const struct object *object)
{
    struct digest_hex name = digest_format(&object->digest);
    int fd = openat(store->directory, name.text, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return errno_code();
    /* A use that is not noted only makes it go sooner. */
    ignore_result(database_run(store->database, "UPDATE objects SET used = ? WHERE digest = ?",
                               SQL_VALUES(SQL_INTEGER(++store->clock), SQL_TEXT(name.text))));
    return fd;
}

int store_map(struct store *store, const struct object *object, struct slice *mapping)
{
    CLEANUP(fd_close) int fd = store_read(store, object);

    *mapping = (struct slice){0};
    return fd < 0 ? fd : object->size == 0 ? 0 : file_map(fd, mapping);
}

static bool read_object(sqlite3_stmt *rows, struct object *object)
{
    object->size = database_integer(rows, 1);
    return digest_parse(slice_of(database_text(rows, 0)), &object->digest) == 0;
}

bool store_find_entry(struct store *store, const char *key, struct entry *entry)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(store->database,
                                        "SELECT digest, size, etag, last_modified, purl"
                                        " FROM entries JOIN objects USING (digest) WHERE key = ?",
                                        SQL_VALUES(SQL_TEXT(key)));
    struct entry found;

    if (!database_next(rows) || !read_object(rows, &found.object) ||
        !store_has(store, &found.object))
        return false;
    TEXT_COPY(found.etag, slice_of(database_text(rows, 2)));
    TEXT_COPY(found.last_modified, slice_of(database_text(rows, 3)));
    TEXT_COPY(found.purl, slice_of(database_text(rows, 4)));
    *entry = found;
    return true;
}

int store_put_entry(struct store *store, const char *key, const struct entry *entry)
{
    struct digest_hex name = digest_format(&entry->object.digest);

    return database_run(store->database, "REPLACE INTO entries VALUES (?, ?, ?, ?, ?)",
                        SQL_VALUES(SQL_TEXT(key), SQL_TEXT(name.text), SQL_TEXT(entry->etag),
                                   SQL_TEXT(entry->last_modified), SQL_TEXT(entry->purl)));
}

void store_drop_entry(struct store *store, const char *key)
{
    ignore_result(database_run(store->database, "DELETE FROM entries WHERE key = ?",
                               SQL_VALUES(SQL_TEXT(key))));
}

void store_each_document(struct store *store, const char *url, store_visitor *visit, void *context)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        store->database,
        "SELECT digest, size, key FROM entries JOIN objects USING (digest)"
        " WHERE purl = '' AND key > ?1 || '/' AND key < ?1 || '0' ORDER BY used DESC LIMIT 256",
        SQL_VALUES(SQL_TEXT(url)));
    struct object object;

    while (database_next(rows))
        if (read_object(rows, &object))
            visit(context, database_text(rows, 2), &object);
}

int draft_open(struct draft *draft, const struct store *store)
{
    *draft = (struct draft){.directory = store->directory, .fd = -1, .hasher = hasher_new()};
    if (!draft->hasher)
        return -ENOMEM;
    TEXT_FORMAT(draft->name, "%016" PRIx64 DRAFT_SUFFIX, random_number());
    draft->fd =
        openat(draft->directory, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    return draft->fd < 0 ? errno_code() : 0;
}

int draft_write(struct draft *draft, struct slice bytes)
{
    int status = fd_write_all(draft->fd, bytes);

    if (status == 0) {
        hasher_add(draft->hasher, bytes);
        draft->object.size += bytes.size;
    }
    return status;
}

void draft_finish(struct draft *draft)
{
    draft->object.digest = hasher_finish(draft->hasher);
}

int draft_sync(const struct draft *draft)
{
    return fdatasync(draft->fd) < 0 ? errno_code() : 0;
}

int draft_read(const struct draft *draft)
{
    int fd = openat(draft->directory, draft->name, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? errno_code() : fd;
}

static uint64_t counted_size(struct store *store, const char *name)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        store->database, "SELECT size FROM objects WHERE digest = ?", SQL_VALUES(SQL_TEXT(name)));
    return database_next(rows) ? database_integer(rows, 0) : 0;
}

int draft_commit(struct draft *draft, struct store *store)
{
    struct digest_hex name = digest_format(&draft->object.digest);
    uint64_t counted = counted_size(store, name.text);
    int status =
        database_run(store->database,
                     "INSERT INTO objects VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET used = ?3",
                     SQL_VALUES(SQL_TEXT(name.text), SQL_INTEGER(draft->object.size),
                                SQL_INTEGER(++store->clock)));

    if (status < 0)
        return status;
    store->size += draft->object.size - counted;
    if (renameat(draft->directory, draft->name, draft->directory, name.text) < 0)
        return errno_code();
    evict(store);
    return 0;
}

void draft_close(struct draft *draft)
{
    if (!draft->hasher)
        return;
    unlinkat(draft->directory, draft->name, 0);
    fd_close(&draft->fd);
    hasher_free(&draft->hasher);
}
