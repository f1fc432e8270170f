/*
 * The files, each named by its SHA-256, and an SQLite index of what they are and when they were
 * last used. A file gets its name only once it is whole, verified and on the disk. Above the size
 * limit the least recently used go first; one that is being served lives on through its descriptor.
 */
#pragma once

#include "lib/base/database.h"
#include "lib/base/digest.h"
#include "lib/base/promises.h"
#include "lib/base/table.h"
#include "lib/package/checksum.h"
#include "lib/package/registry.h"

enum {
    URL_MAX = REGISTRY_URL_MAX + 3 * PACKAGE_PATH_MAX,
    KEY_MAX = URL_MAX + 256,
};

struct store {
    struct database *database;
    int directory;
    uint64_t size, size_max;
    uint64_t last_use_us;
    uint64_t generation;        /* grows whenever a document changes */
    struct table entries, uses; /* the latest to be asked for, and uses still to be written */
    struct timer flush;
    unsigned additions;

    /* The caller sets these before store_open(). */
    struct promises promises;
    void (*on_unconfirmed)(struct store *store); /* when any entry stops being confirmed */
};

struct object {
    struct digest digest;
    uint64_t size;
};

/* The index holds these numbers. */
enum entry_kind {
    ENTRY_DOCUMENT, /* it changes under its URL */
    ENTRY_ABSENCE,  /* of one, so it has no object */
    ENTRY_INDEX,    /* whose hash a document gave */
    ENTRY_PACKAGE,
    ENTRY_DERIVED,
    ENTRY_DATES, /* when what an index lists was first seen, for the fleet */
    ENTRY_KINDS,
};

/* What a key last stood for. It goes with its object. */
struct entry {
    enum entry_kind kind;
    struct object object;
    uint64_t stored_us;  /* or when upstream last said that it is the same */
    uint64_t expires_us; /* when upstream is to be asked again, or it is to be derived again */
    struct slice facts;  /* see facts.h */
    uint64_t confirmed;  /* the generation in which an index last vouched for it; not stored */
};

MUST_CHECK int store_open(struct store *store, int home, uint64_t size_max, struct offload *offload,
                          struct error *error);
/* For a read-only gateway, which lists and exports. */
MUST_CHECK int store_open_to_read(struct store *store, int home, uint64_t size_max,
                                  struct event_base *loop, struct error *error);

bool store_has(const struct store *store, const struct object *object);
/* Opens it to read, and counts that as a use. One that has vanished is forgotten. */
MUST_CHECK int store_read(struct store *store, const struct object *object);
MUST_CHECK int store_map(struct store *store, const struct object *object, struct slice *mapping);
/* The same with neither side effect. */
MUST_CHECK int store_peek(const struct store *store, const struct object *object);
/* For a use by somebody who has it open already. */
void store_note_use(struct store *store, const struct digest *digest);
/*
 * Evicts down to the size limit, and to the cache's share of the disk. Call it only on the way to
 * adding a file, so that a disk that something else has filled does not empty an idle cache.
 */
void store_make_room(struct store *store);
/* For one that has just been put in the directory under `name`. */
MUST_CHECK int store_adopt(struct store *store, const struct object *object, const char *name);
/* With its entries. */
void store_remove(struct store *store, const struct object *object);

/* NULL if there is none. It is valid until something is next written to the store. */
struct entry *store_find(struct store *store, const char *key);
MUST_CHECK int store_put(struct store *store, const char *key, const struct entry *entry);
/* Puts off the time at which upstream is asked again. */
void store_postpone(struct store *store, const char *key, uint64_t expires_us);
void store_drop(struct store *store, const char *key);
void store_drop_derived(struct store *store);

struct row {
    const char *key;
    struct entry entry;
    uint64_t used_us;
};

/* It must not write to the store. */
typedef void store_visitor(void *context, const struct row *row);

/* Up to `most` entries of one kind, in order, whose keys lie between the two. Returns how many. */
size_t store_list(struct store *store, enum entry_kind kind, const char *after, const char *before,
                  size_t most, store_visitor *visit, void *context);
/* The same for keys that start with a prefix, which must end in a slash. */
size_t store_list_below(struct store *store, enum entry_kind kind, const char *prefix, size_t most,
                        store_visitor *visit, void *context);

/* Visits the first entry after that key which the fleet's bucket lacks, if there is one. */
bool store_visit_unshared(struct store *store, const char *after, uint64_t size_max,
                          store_visitor *visit, void *context);
/* Unless the key has come to stand for something else. */
void store_mark_shared(struct store *store, const char *key, const struct object *object);

struct stock {
    struct object object;
    uint64_t used_us;
    bool is_named; /* an entry stands for it */
};

/* Steps to the object whose digest comes next. A zeroed one comes before the first. */
bool store_next_object(struct store *store, struct stock *stock);
