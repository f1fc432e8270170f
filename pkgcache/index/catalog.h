/*
 * Transforms and catalogs. A transform makes one stored file from another, on a helper thread.
 * Every index is first transformed into a catalog: a keyed file of the index's items, in the same
 * layout for every ecosystem.
 */
#pragma once

#include "lib/storage/keyed.h"
#include "pkgcache/index/source_sink.h"
#include "pkgcache/store/first_seen.h"
#include "pkgcache/store/store.h"

/*
 * Part of every derived file's key. Increment it when a transform's output changes; the old files
 * are then evicted in time.
 */
#define DERIVED_FORMAT "2"

enum {
    ITEM_URL_MAX = 2048
};

struct transform;

/* Must touch nothing but the transform. Need not describe a failure of the sink. */
typedef int transform_function(struct transform *transform, struct error *error);

struct transform {
    transform_function *function;
    /* frees the enclosing struct's members; may be NULL */
    void (*release)(struct transform *transform);
    enum ecosystem ecosystem;
    /* the package that the index describes; empty if it describes many */
    char name[PACKAGE_PATH_MAX];
    uint64_t now_us;
    struct index_source source;
    struct slice advisories;          /* for an audit: the ecosystem's table */
    struct first_seen_db *first_seen; /* may be NULL */
    struct {
        /* the bucket's key for the first-seen times; empty if the bucket is unavailable */
        char key[KEY_MAX];
        struct slice known; /* a mapping of the bucket's times, or empty */
        struct buffer lines;
    } dates;

    struct index_sink out;
    struct keyed_writer writer;
    uint64_t expires_us; /* when the result must be derived again */
    char note[192];      /* becomes the metadata of the result's entry */
};

void transform_init(struct transform *transform, transform_function *function);
/* Also frees the struct itself, which must be on the heap. Accepts NULL. */
void transform_free(struct transform *transform);

/* One file or version that an index lists. The slices point into the catalog. */
struct catalog_item {
    struct slice key;   /* what clients ask for: a file name, a path or a version */
    struct slice url;   /* as written in the index; may be empty */
    struct slice extra; /* data in a layout of the ecosystem's choice */
    struct package package;
};

/*
 * Adds an item, unless its name, version or key is invalid, since rules could not be applied to it.
 * An item with no publication time gets its first-seen time, unless `skips_dating`. Returns false
 * once the sink has failed.
 */
bool catalog_add(struct transform *transform, struct catalog_item *item, bool skips_dating);
/* Notes that the package has been seen, and returns when it first was, or 0 if that is unknown. */
uint64_t catalog_note_seen(struct transform *transform, struct package package);
/* Ends the catalog. Returns `status`, or -EFBIG if `status` is 0 and the sink has failed. */
MUST_CHECK int catalog_finish(struct transform *transform, int status);

bool catalog_find(struct slice catalog, struct slice key, struct catalog_item *item);
/* Takes the next item off keyed_records(). Items come in the index's order. */
bool catalog_next(struct slice *records, struct catalog_item *item);
