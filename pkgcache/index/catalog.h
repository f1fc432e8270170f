/*
 * Making one file from another, on a helper thread. Each index is first made into a catalog: a
 * keyed file of what it lists, in one form for every ecosystem.
 */
#pragma once

#include "lib/base/keyed.h"
#include "pkgcache/index/flow.h"
#include "pkgcache/seen.h"
#include "pkgcache/store.h"

/* A change to what is derived needs a new number, and the old files then age out of the cache. */
#define DERIVED_FORMAT "1"

enum {
    ITEM_URL_MAX = 2048
};

struct derivation;

/* Touches nothing but the derivation. A failure of its sink needs no description. */
typedef int deriver(struct derivation *derivation, struct error *error);

struct derivation {
    deriver *derive;
    void (*release)(struct derivation *derivation); /* of what it is part of; may be NULL */
    enum ecosystem ecosystem;
    char name[PACKAGE_PATH_MAX]; /* of the package that the index is for, if it is for one */
    uint64_t now_us;
    struct source source;
    struct seen *seen; /* may be NULL */
    struct {
        char key[KEY_MAX];  /* under which the fleet has them; empty if it could not be asked */
        struct slice known; /* what it has: a mapping, or nothing */
        struct buffer lines;
    } dates;

    struct sink out;
    struct keyed_writer writer;
    uint64_t expires_us; /* of the result */
    char note[192];      /* the facts of its entry */
};

void derivation_init(struct derivation *derivation, deriver *derive);
/* Frees the derivation itself too, which must be on the heap. Takes NULL. */
void derivation_free(struct derivation *derivation);

/* It borrows from the catalog. */
struct item {
    struct slice key;   /* the file's name, or whatever else it is asked for by */
    struct slice url;   /* as the index gives it, if it does */
    struct slice extra; /* the ecosystem's own */
    struct package package;
};

/* Passes over one whose name, version or key no rule could be applied to. One with no time is
 * dated by when it was first seen, unless `is_timeless`. Returns false once the sink has failed. */
bool catalog_add(struct derivation *derivation, struct item *item, bool is_timeless);
/* Returns `status`, unless that is 0 and the sink has failed. */
MUST_CHECK int catalog_finish(struct derivation *derivation, int status);

bool catalog_find(struct slice catalog, struct slice key, struct item *item);
/* Takes one off keyed_records(), which are in the index's order. */
bool catalog_next(struct slice *records, struct item *item);
