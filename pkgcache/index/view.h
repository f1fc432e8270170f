/*
 * A view is an index with the files that one policy denies left out. The ecosystem's renderer
 * writes the view, and asks this module about each file.
 *
 * If no version of a package passes, all its versions are shown. Clients print the reason for a
 * refused download, but give no reason for a missing package.
 */
#pragma once

#include "lib/policy/eval/decide_package.h"
#include "pkgcache/index/catalog.h"

enum {
    VIEW_VERSIONS_MAX = 200000 /* for renderers that hold all of a package's versions in memory */
};

struct index_view;

typedef int view_renderer(struct index_view *view, struct error *error);

struct index_view {
    struct transform transform; /* its source is the index */
    view_renderer *render;
    struct index_source catalog;
    char location[2 * URL_MAX];    /* the URL that the index was fetched from */
    char base[URL_MAX];            /* the registry's URL, as the guest knows it */
    char detail[PACKAGE_NAME_MAX]; /* a parameter for the renderer */
    bool is_mirror;
    struct registry registry;

    struct package_eval_context evaluation;
    struct package_limits limits;
    struct buffer claims;    /* the name globs that other registries claim */
    struct buffer withheld;  /* versions to hide as too young, each with a space on both sides */
    struct buffer available; /* when offline: the sorted view_hash_key() of each stored file */

    /* Private to view.c. */
    struct buffer names; /* a bitmap, by hash, of the packages that have an allowed version */
    size_t lookups;
};

void view_init(struct index_view *view, view_renderer *render);
void view_free(struct index_view *view);

uint64_t view_hash_key(struct slice key);

bool view_shows(struct index_view *view, const struct catalog_item *item);
/*
 * Looks up `key`. Also false if the catalog lacks the key, because that file could not be served.
 */
bool view_shows_key(struct index_view *view, struct slice key, struct catalog_item *item);
/* Returns the reason why a download of this file would be refused, or REASON_NONE. */
enum reason view_refuses_key(struct index_view *view, struct slice key);
/* Takes the next shown item off `records`, in the index's order. */
bool view_next(struct index_view *view, struct slice *records, struct catalog_item *item);

/* Returns a one-line summary of the hidden files, or an empty string if none is hidden. */
const char *view_explain(const struct index_view *view);
