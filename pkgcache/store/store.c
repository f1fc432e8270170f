#include "pkgcache/store/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/storage/space.h"
#include "pkgcache/store/temp_file.h"

#define ENTRY_COLUMNS                                                                              \
    "SELECT digest, size, kind, stored, expires, facts, key, used"                                 \
    " FROM entries LEFT JOIN objects USING (digest)"

#define UNSHARED "NOT is_shared AND kind != 4"
_Static_assert(ENTRY_DERIVED == 4, "each gateway derives its own");

enum {
    CACHED_ENTRIES_MAX = 8192,
    USES_DELAY_MS = 2000,
    USES_MAX = 4096,
    /*
     * The limit on absences, and on derived entries. These may take no object space, so eviction by
     * size does not bound them.
     */
    EMPTY_ENTRIES_MAX = 200000,
    ADDITIONS_PER_TRIM = 4096,
};

/* Add a new step at the end, and never edit a released one. */
static const char *const schema_steps[] = {
    /* Version 3. */
    "CREATE TABLE objects (digest TEXT PRIMARY KEY, size INTEGER NOT NULL, used INTEGER NOT NULL);"
    "CREATE INDEX objects_by_use ON objects (used);"
    "CREATE TABLE entries (key TEXT PRIMARY KEY, kind INTEGER NOT NULL, digest TEXT NOT NULL,"
    "  stored INTEGER NOT NULL, expires INTEGER NOT NULL, facts BLOB NOT NULL,"
    "  is_shared INTEGER NOT NULL DEFAULT 0);"
    "CREATE INDEX entries_by_digest ON entries (digest);"
    "CREATE INDEX entries_by_kind ON entries (kind, key);"
    "CREATE INDEX entries_by_age ON entries (kind, stored);"
    "CREATE TRIGGER evicted AFTER DELETE ON objects BEGIN"
    "  DELETE FROM entries WHERE digest = old.digest;"
    "END;"
    /* The known hashes of versions, which outlive their files. */
    "CREATE TABLE memories (key TEXT PRIMARY KEY, purl TEXT NOT NULL, checksums BLOB NOT NULL);"
    "CREATE INDEX entries_to_share ON entries (key) WHERE " UNSHARED,
    NULL,
};

static const struct database_schema schema = {.first_version = 3, .steps = schema_steps};

struct cached_entry {
    struct table_entry table_link;
    struct store_entry entry;
    char bytes[]; /* the key, then the metadata */
};

struct pending_use {
    struct table_entry table_link;
    struct digest digest;
    uint64_t time_us;
};

static void uncache_entry(struct cache_store *store, struct table_entry *table_link)
{
    if (!table_link)
        return;

    struct cached_entry *cached = CONTAINER_OF(table_link, struct cached_entry, table_link);
    if (cached->entry.confirmed == store->generation)
        store->on_unconfirmed(store->observer);
    table_remove(&store->entries, table_link);
    free(cached);
}

/* Drops the object's entries from memory, or all entries if `object` is NULL. */
static void uncache_entries_of(struct cache_store *store, const struct store_object *object)
{
    LIST_EACH(link, &store->entries.by_use) {
        struct cached_entry *cached = CONTAINER_OF(link, struct cached_entry, table_link.by_use);
        if (!object || digest_equal(&cached->entry.object.digest, &object->digest))
            uncache_entry(store, &cached->table_link);
    }
}

static uint64_t next_use(struct cache_store *store)
{
    return store->last_use_us = MAX(store->last_use_us + 1, clock_wall_us());
}

/* Errors are ignored: a use that is lost only makes its file be evicted sooner. */
static void write_uses(void *owner)
{
    struct cache_store *store = owner;

    if (store->uses.count == 0)
        return;
    ignore_result(database_run(store->database, "BEGIN", NULL));
    LIST_EACH(link, &store->uses.by_use) {
        struct pending_use *use = CONTAINER_OF(link, struct pending_use, table_link.by_use);
        ignore_result(database_run(
            store->database, "UPDATE objects SET used = max(used, ?) WHERE digest = ?",
            SQL_VALUES(SQL_INTEGER(use->time_us), SQL_TEXT(digest_format(&use->digest).text))));
        table_remove(&store->uses, &use->table_link);
        free(use);
    }
    if (database_run(store->database, "COMMIT", NULL) < 0)
        ignore_result(database_run(store->database, "ROLLBACK", NULL));
}

void store_note_use(struct cache_store *store, const struct digest *digest)
{
    struct table_entry *known = table_find(&store->uses, SLICE_OF_OBJECT(*digest));
    struct pending_use *use =
        known ? CONTAINER_OF(known, struct pending_use, table_link) : calloc(1, sizeof(*use));

    if (!use)
        return;
    use->digest = *digest;
    use->time_us = next_use(store);
    if (known)
        return;
    if (table_add(&store->uses, &use->table_link, SLICE_OF_OBJECT(use->digest)) < 0)
        free(use);
    timer_ensure(&store->flush, USES_DELAY_MS);
    if (store->uses.count >= USES_MAX)
        write_uses(store);
}

static bool read_object(sqlite3_stmt *rows, struct store_object *object)
{
    *object = (struct store_object){.size = database_integer(rows, 1)};
    return digest_parse(slice_of(database_text(rows, 0)), &object->digest) == 0;
}

static uint64_t counted_size(struct cache_store *store, const char *name)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        store->database, "SELECT size FROM objects WHERE digest = ?", SQL_VALUES(SQL_TEXT(name)));
    return database_next(rows) ? database_integer(rows, 0) : 0;
}

/*
 * An object's row is added before its file and deleted after it, so every file is always counted.
 */
static bool remove_object(struct cache_store *store, const struct store_object *object)
{
    const struct digest_hex name = digest_format(&object->digest);
    const uint64_t size = counted_size(store, name.text);
    const bool is_gone = (unlinkat(store->directory, name.text, 0) == 0 || errno == ENOENT) &&
                         database_run(store->database, "DELETE FROM objects WHERE digest = ?",
                                      SQL_VALUES(SQL_TEXT(name.text))) == 0;

    uncache_entries_of(store, &(struct store_object){object->digest, 0});
    store->size -= is_gone ? MIN(size, store->size) : 0;
    return is_gone;
}

void store_remove(struct cache_store *store, const struct store_object *object)
{
    remove_object(store, object);
}

static bool find_oldest(struct cache_store *store, struct store_object *object)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        store->database, "SELECT digest, size FROM objects WHERE used < ? ORDER BY used LIMIT 1",
        SQL_VALUES(SQL_INTEGER(store->last_use_us)));

    return database_next(rows) && read_object(rows, object);
}

static void evict_down_to(struct cache_store *store, uint64_t size_max)
{
    struct store_object oldest;

    if (store->size > size_max)
        write_uses(store);
    while (store->size > size_max && find_oldest(store, &oldest) && remove_object(store, &oldest))
        continue;
}

void store_make_room(struct cache_store *store)
{
    const struct disk_space space = space_measure(store->directory);

    evict_down_to(store, MIN(store->size_max, space_share(&space, store->size)));
}

static int read_totals(struct cache_store *store)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(store->database, "SELECT sum(size), max(used) FROM objects", NULL);

    if (!database_next(rows))
        return -EIO;
    store->size = database_integer(rows, 0);
    store->last_use_us = database_integer(rows, 1) + 1;
    return 0;
}

void store_recount(struct cache_store *store)
{
    ignore_result(read_totals(store));
}

static bool is_being_written(const struct cache_store *store, const char *name)
{
    CLEANUP(fd_close) int fd = openat(store->directory, name, O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_RDLCK};

    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static int remove_temp_files(const struct cache_store *store)
{
    CLEANUP(listing_free) struct directory_listing leftovers = {0};
    const int status = directory_list(store->directory, TEMP_FILE_SUFFIX, &leftovers);

    for (size_t i = 0; i < leftovers.count; i++)
        if (!is_being_written(store, leftovers.names[i]))
            unlinkat(store->directory, leftovers.names[i], 0);
    return status;
}

static int read_index(struct cache_store *store, uint64_t size_max, struct event_base *loop,
                      struct error *error)
{
    store->size_max = size_max;
    store->generation = 1;
    timer_init(&store->flush, loop, write_uses, store);
    return read_totals(store) < 0 ? FAIL(error, -EIO, "cannot read index.db") : 0;
}

int store_open(struct cache_store *store, int home, uint64_t size_max, struct offload *offload,
               struct error *error)
{
    int status = database_open(&store->database, "index.db", &schema, offload, error);
    if (status == 0)
        status = read_index(store, size_max, event_get_base(&offload->finished_event.event), error);
    if (status < 0)
        return status;

    store->directory = directory_make(home, "sha256", 0750);
    status = store->directory < 0 ? store->directory : remove_temp_files(store);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot open the package cache");
    evict_down_to(store, size_max);
    return 0;
}

int store_open_to_read(struct cache_store *store, int home, uint64_t size_max,
                       struct event_base *loop, struct error *error)
{
    const int status = database_open_copy(&store->database, "index.db", &schema, error);

    store->directory = directory_open(home, "sha256");
    return status < 0 ? status : read_index(store, size_max, loop, error);
}

bool store_has(const struct cache_store *store, const struct store_object *object)
{
    struct stat info;
    return fstatat(store->directory, digest_format(&object->digest).text, &info, 0) == 0 &&
           (uint64_t)info.st_size == object->size;
}

int store_peek_object(const struct cache_store *store, const struct store_object *object)
{
    int fd = openat(store->directory, digest_format(&object->digest).text, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? errno_code() : fd;
}

int store_open_object(struct cache_store *store, const struct store_object *object)
{
    int fd = store_peek_object(store, object);

    if (fd >= 0)
        store_note_use(store, &object->digest);
    else if (fd == -ENOENT)
        remove_object(store, object);
    return fd;
}

int store_map(struct cache_store *store, const struct store_object *object, struct slice *mapping)
{
    CLEANUP(fd_close) int fd = store_open_object(store, object);

    *mapping = (struct slice){0};
    if (fd < 0)
        return fd;
    return object->size == 0 ? 0 : file_map(fd, mapping);
}

int store_add_object(struct cache_store *store, const struct store_object *object, const char *name)
{
    const struct digest_hex hex = digest_format(&object->digest);
    const uint64_t counted = counted_size(store, hex.text);
    int status = database_run(
        store->database,
        "INSERT INTO objects VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET used = ?3",
        SQL_VALUES(SQL_TEXT(hex.text), SQL_INTEGER(object->size), SQL_INTEGER(next_use(store))));

    if (status < 0)
        return status;
    store->size += object->size - counted;
    if (renameat(store->directory, name, store->directory, hex.text) < 0)
        return errno_code();
    store_make_room(store);
    return 0;
}

static struct store_row read_row(sqlite3_stmt *rows)
{
    struct store_row row = {
        .key = database_text(rows, 6),
        .entry = {.kind = (enum store_entry_kind)database_integer(rows, 2),
                  .stored_us = database_integer(rows, 3),
                  .expires_us = database_integer(rows, 4),
                  .metadata = database_blob(rows, 5)},
        .used_us = database_integer(rows, 7),
    };

    read_object(rows, &row.entry.object);
    return row;
}

static struct store_entry *cache_entry(struct cache_store *store, struct slice key,
                                       const struct store_entry *entry)
{
    struct cached_entry *cached = calloc(1, sizeof(*cached) + key.size + entry->metadata.size);

    if (!cached)
        return NULL;
    slice_copy(key, cached->bytes, key.size);
    slice_copy(entry->metadata, cached->bytes + key.size, entry->metadata.size);
    cached->entry = *entry;
    cached->entry.metadata.data = cached->bytes + key.size;
    if (store->entries.count >= CACHED_ENTRIES_MAX)
        uncache_entry(store, table_oldest(&store->entries));
    if (table_add(&store->entries, &cached->table_link, (struct slice){cached->bytes, key.size}) ==
        0)
        return &cached->entry;
    free(cached);
    return NULL;
}

struct store_entry *store_find(struct cache_store *store, const char *key)
{
    struct table_entry *table_link = table_find(&store->entries, slice_of(key));

    if (table_link) {
        table_touch(&store->entries, table_link);
        return &CONTAINER_OF(table_link, struct cached_entry, table_link)->entry;
    }

    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(store->database, ENTRY_COLUMNS " WHERE key = ?", SQL_VALUES(SQL_TEXT(key)));
    if (!database_next(rows))
        return NULL;

    const struct store_row row = read_row(rows);
    return row.entry.kind == ENTRY_ABSENCE || store_has(store, &row.entry.object)
               ? cache_entry(store, slice_of(key), &row.entry)
               : NULL;
}

static void trim(struct cache_store *store, enum store_entry_kind kind)
{
    ignore_result(
        database_run(store->database,
                     "DELETE FROM entries WHERE kind = ?1 AND stored <= (SELECT stored FROM"
                     " entries WHERE kind = ?1 ORDER BY stored DESC LIMIT 1 OFFSET ?2)",
                     SQL_VALUES(SQL_INTEGER(kind), SQL_INTEGER(EMPTY_ENTRIES_MAX))));
}

int store_put(struct cache_store *store, const char *key, const struct store_entry *entry)
{
    const struct store_entry *earlier = store_find(store, key);
    const struct digest_hex name = digest_format(&entry->object.digest);
    int status = database_run(
        store->database,
        "REPLACE INTO entries VALUES (?1, ?2, ?3, ?4, ?5, ?6,"
        " EXISTS (SELECT 1 FROM entries WHERE key = ?1 AND digest = ?3 AND is_shared))",
        SQL_VALUES(SQL_TEXT(key), SQL_INTEGER(entry->kind),
                   SQL_TEXT(entry->kind == ENTRY_ABSENCE ? "" : name.text),
                   SQL_INTEGER(entry->stored_us), SQL_INTEGER(MIN(entry->expires_us, INT64_MAX)),
                   SQL_BLOB(entry->metadata)));

    if (entry->kind <= ENTRY_ABSENCE &&
        (!earlier || !digest_equal(&earlier->object.digest, &entry->object.digest))) {
        store->generation++;
        store->on_unconfirmed(store->observer);
    }
    uncache_entry(store, table_find(&store->entries, slice_of(key)));
    if (++store->additions % ADDITIONS_PER_TRIM == 0) {
        trim(store, ENTRY_ABSENCE);
        trim(store, ENTRY_DERIVED);
    }
    return status;
}

void store_postpone(struct cache_store *store, const char *key, uint64_t expires_us)
{
    struct store_entry *entry = store_find(store, key);

    if (entry)
        entry->expires_us = MAX(entry->expires_us, expires_us);
}

void store_drop(struct cache_store *store, const char *key)
{
    ignore_result(database_run(store->database, "DELETE FROM entries WHERE key = ?",
                               SQL_VALUES(SQL_TEXT(key))));
    uncache_entry(store, table_find(&store->entries, slice_of(key)));
}

void store_drop_derived(struct cache_store *store)
{
    ignore_result(database_run(store->database, "DELETE FROM entries WHERE kind = ?",
                               SQL_VALUES(SQL_INTEGER(ENTRY_DERIVED))));
    uncache_entries_of(store, NULL);
}

size_t store_list(struct cache_store *store, enum store_entry_kind kind, const char *after,
                  const char *before, size_t most, store_visitor *visit, void *context)
{
    size_t count = 0;

    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        store->database,
        ENTRY_COLUMNS " WHERE kind = ? AND key > ? AND key < ? ORDER BY key LIMIT ?",
        SQL_VALUES(SQL_INTEGER(kind), SQL_TEXT(after), SQL_TEXT(before), SQL_INTEGER(most)));
    for (; database_next(rows); count++) {
        struct store_row row = read_row(rows);
        const struct table_entry *use =
            table_find(&store->uses, SLICE_OF_OBJECT(row.entry.object.digest));
        row.used_us =
            use ? CONTAINER_OF(use, struct pending_use, table_link)->time_us : row.used_us;
        visit(context, &row);
    }
    return count;
}

size_t store_list_below(struct cache_store *store, enum store_entry_kind kind, const char *prefix,
                        size_t most, store_visitor *visit, void *context)
{
    char before[KEY_MAX];

    /* '0' is the character after '/' */
    TEXT_FORMAT(before, "%.*s0", (int)strlen(prefix) - 1, prefix);
    return store_list(store, kind, prefix, before, most, visit, context);
}

bool store_visit_unshared(struct cache_store *store, const char *after, uint64_t size_max,
                          store_visitor *visit, void *context)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows =
        database_query(store->database,
                       ENTRY_COLUMNS " WHERE " UNSHARED
                                     " AND key > ? AND ifnull(size, 0) <= ? ORDER BY key LIMIT 1",
                       SQL_VALUES(SQL_TEXT(after), SQL_INTEGER(size_max)));
    if (!database_next(rows))
        return false;

    const struct store_row row = read_row(rows);
    visit(context, &row);
    return true;
}

void store_mark_shared(struct cache_store *store, const char *key,
                       const struct store_object *object)
{
    const struct digest_hex name = digest_format(&object->digest);
    const bool is_absence = digest_equal(&object->digest, &(struct digest){0});

    ignore_result(database_run(store->database,
                               "UPDATE entries SET is_shared = 1 WHERE key = ? AND digest = ?",
                               SQL_VALUES(SQL_TEXT(key), SQL_TEXT(is_absence ? "" : name.text))));
}

bool store_next_object(struct cache_store *store, struct object_cursor *cursor)
{
    const struct digest_hex last = digest_format(&cursor->object.digest);

    write_uses(store);

    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        store->database,
        "SELECT digest, size, used, EXISTS (SELECT 1 FROM entries WHERE digest = objects.digest)"
        " FROM objects WHERE digest > ? ORDER BY digest LIMIT 1",
        SQL_VALUES(SQL_TEXT(last.text)));
    if (!database_next(rows))
        return false;
    cursor->used_us = database_integer(rows, 2);
    cursor->is_referenced = database_integer(rows, 3);
    return read_object(rows, &cursor->object);
}
