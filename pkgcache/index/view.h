/*
 * An index as one policy lets it be seen. The ecosystem's renderer writes it, and asks here about
 * each file. Where no version of a package passes, all are shown: a client explains a download that
 * is refused, but not a package that is missing.
 */
#pragma once

#include "lib/policy/package_decide.h"
#include "pkgcache/index/catalog.h"

enum {
    VIEW_VERSIONS_MAX = 200000 /* of one package, where they have to be held at once */
};

struct view;

typedef int renderer(struct view *view, struct error *error);

struct view {
    struct derivation derivation; /* whose source is the index */
    renderer *render;
    struct source catalog;
    char location[2 * URL_MAX];    /* where the index came from */
    char base[URL_MAX];            /* the registry's URL, as the guest has it */
    char detail[PACKAGE_NAME_MAX]; /* the renderer's own */
    bool is_mirror;
    struct registry registry;

    struct package_judge judge;
    struct package_demands demands;
    struct buffer claims;    /* of the other registries */
    struct buffer withheld;  /* versions, each with a space on both sides */
    struct buffer available; /* offline: the view_hash_key() of each file in the store, sorted */

    /* view.c */
    struct buffer names; /* a bit for the hash of each name of which some version passes */
    size_t lookups;
};

void view_init(struct view *view, renderer *render);
void view_free(struct view *view);

uint64_t view_hash_key(struct slice key);

bool view_shows(struct view *view, const struct item *item);
/* False also for a key that the catalog lacks, since that file could not be had. */
bool view_shows_key(struct view *view, struct slice key, struct item *item);
/* Why a file that it shows would not be served, or REASON_NONE. */
enum reason view_refuses_key(struct view *view, struct slice key);
/* The next file that it shows, in the index's order. */
bool view_next(struct view *view, struct slice *records, struct item *item);

/* Why the first of the hidden files is, in words. Empty if none is. */
const char *view_explain(const struct view *view);
