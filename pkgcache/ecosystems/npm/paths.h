/* Finds the package that a path in an npm registry names. */
#pragma once

#include "lib/base/slice.h"
#include "lib/package/registry.h"

struct npm_tarball {
    char name[PACKAGE_NAME_MAX], version[PACKAGE_VERSION_MAX];
};

/* Takes NAME or @SCOPE/NAME off the start of `rest`. Returns an empty slice if there is none. */
struct slice npm_take_name(struct slice *rest);
/* Whether the whole text is such a name. */
bool npm_is_name(struct slice text);

/* Returns the name without its scope. */
static inline struct slice npm_short_name(struct slice name)
{
    slice_cut_last(name, '/', NULL, &name);
    return name;
}

/*
 * Reads the name and the version from a tarball's path, which is decoded and relative. The path is
 * all that there is to go by, because a client with a lockfile asks for no packument first.
 */
bool npm_parse_tarball_path(struct slice path, struct npm_tarball *tarball);

/* Whether a path that npm_parse_tarball_path() rejects could be a tarball's, such as blobs/HASH. */
bool npm_may_be_opaque_tarball(struct slice path);

enum npm_tarball_url {
    TARBALL_URL_FOREIGN, /* a guest that follows it would not get this version from the cache */
    TARBALL_URL_NAMED,   /* its path gives the name and the version */
    TARBALL_URL_OPAQUE,  /* the cache must remember which version it is */
};

struct npm_tarball_path {
    char text[PACKAGE_PATH_MAX];
};

/* Classifies the URL that a packument gives for a version. Sets `path` if it is opaque. */
enum npm_tarball_url npm_classify_tarball_url(const struct registry *registry, struct slice link,
                                              struct slice name, struct slice version,
                                              struct npm_tarball_path *path);
