/*
 * The content-addressed store. An object is a file named by its SHA-256. An entry maps a key, such
 * as a registry's URL, to an object. SQLite (index.db) holds the entries and each object's time of
 * last use.
 *
 * A file gets its name only after it is complete, verified and synced. Above the size limit, the
 * least recently used objects are evicted. A file that is being served survives eviction through
 * its open descriptor.
 */
#pragma once

#include "lib/base/digest.h"
#include "lib/base/table.h"
#include "lib/package/checksum.h"
#include "lib/package/registry.h"
#include "lib/storage/database.h"
#include "lib/storage/reservations.h"

enum {
    URL_MAX = REGISTRY_URL_MAX + 3 * PACKAGE_PATH_MAX,
    KEY_MAX = URL_MAX + 256,
};

struct cache_store {
    struct database *database;
    int directory;
    uint64_t size, size_max;
    uint64_t last_use_us;
    uint64_t generation;        /* incremented whenever a document changes */
    struct table entries, uses; /* recently used entries, and uses not yet written to index.db */
    struct timer flush;
    unsigned additions;

    /* The caller sets these before store_open(). */
    struct reservations reservations;
    void (*on_unconfirmed)(void *observer); /* called when any entry stops being confirmed */
    void *observer;
};

struct store_object {
    struct digest digest;
    uint64_t size;
};

/* index.db stores these numbers. */
enum store_entry_kind {
    ENTRY_DOCUMENT, /* a file whose contents may change under its URL */
    ENTRY_ABSENCE,  /* the registry has no such document; the entry has no object */
    ENTRY_INDEX,    /* an index whose hash a document gave, or a link to one (links.c) */
    ENTRY_PACKAGE,
    ENTRY_DERIVED,
    ENTRY_DATES, /* the first-seen times of an index's files, for the bucket */
    ENTRY_KINDS,
};

/* The latest value of a key. Evicting the object also deletes the entry. */
struct store_entry {
    enum store_entry_kind kind;
    struct store_object object;
    uint64_t stored_us;    /* when the file was stored, or last revalidated */
    uint64_t expires_us;   /* when to revalidate the file, or to derive it again */
    struct slice metadata; /* see metadata.h */
    uint64_t confirmed; /* the generation in which an index last listed the file; in memory only */
};

MUST_CHECK int store_open(struct cache_store *store, int home, uint64_t size_max,
                          struct offload *offload, struct error *error);
/* For a read-only gateway, which only lists and exports. */
MUST_CHECK int store_open_to_read(struct cache_store *store, int home, uint64_t size_max,
                                  struct event_base *loop, struct error *error);

/* Reads the store's size again, after another instance of the gateway has added files. */
void store_recount(struct cache_store *store);

bool store_has(const struct cache_store *store, const struct store_object *object);
/* Opens an object to read, and counts a use. If the file has vanished, the object is removed. */
MUST_CHECK int store_open_object(struct cache_store *store, const struct store_object *object);
MUST_CHECK int store_map(struct cache_store *store, const struct store_object *object,
                         struct slice *mapping);
/* Opens an object to read, without counting a use or removing anything. */
MUST_CHECK int store_peek_object(const struct cache_store *store,
                                 const struct store_object *object);
/* Counts a use by a process that already has the file open. */
void store_note_use(struct cache_store *store, const struct digest *digest);
/*
 * Evicts down to the size limit, and to the cache's share of the disk. Call this only when adding a
 * file, so that an idle cache is not emptied because something else has filled the disk.
 */
void store_make_room(struct cache_store *store);
/* Turns the file `name` in the store's directory into this object. */
MUST_CHECK int store_add_object(struct cache_store *store, const struct store_object *object,
                                const char *name);
/* Also deletes the object's entries. */
void store_remove(struct cache_store *store, const struct store_object *object);

/* Returns NULL if there is no entry. The pointer is valid until the next write to the store. */
struct store_entry *store_find(struct cache_store *store, const char *key);
MUST_CHECK int store_put(struct cache_store *store, const char *key,
                         const struct store_entry *entry);
/* Delays the entry's next revalidation, in memory only. */
void store_postpone(struct cache_store *store, const char *key, uint64_t expires_us);
void store_drop(struct cache_store *store, const char *key);
void store_drop_derived(struct cache_store *store);

struct store_row {
    const char *key;
    struct store_entry entry;
    uint64_t used_us;
};

/* A visitor must not write to the store. */
typedef void store_visitor(void *context, const struct store_row *row);

/*
 * Visits up to `most` entries of one kind, in key order, whose keys lie strictly between `after`
 * and `before`. Returns the count.
 */
size_t store_list(struct cache_store *store, enum store_entry_kind kind, const char *after,
                  const char *before, size_t most, store_visitor *visit, void *context);
/* As store_list(), for the keys that start with `prefix`, which must end in a slash. */
size_t store_list_below(struct cache_store *store, enum store_entry_kind kind, const char *prefix,
                        size_t most, store_visitor *visit, void *context);

/*
 * Visits the first entry after the key `after` that is not yet in the bucket. False if there is
 * none.
 */
bool store_visit_unshared(struct cache_store *store, const char *after, uint64_t size_max,
                          store_visitor *visit, void *context);
/* Notes that the bucket has the entry. Does nothing if the key now maps to another object. */
void store_mark_shared(struct cache_store *store, const char *key,
                       const struct store_object *object);

struct object_cursor {
    struct store_object object;
    uint64_t used_us;
    bool is_referenced; /* some entry maps to the object */
};

/* Advances to the next object in digest order. Start with a zeroed cursor. False at the end. */
bool store_next_object(struct cache_store *store, struct object_cursor *cursor);
