/* A directory of an archive that has a Release file: dists/NAME, or that of a flat repository. */
#pragma once

#include "pkgcache/ecosystem.h"
#include "pkgcache/ecosystems/apt/release.h"

enum {
    SUITES_MAX = 64
};

struct suite_paths {
    size_t count;
    char paths[SUITES_MAX][PACKAGE_PATH_MAX]; /* each is empty, or ends in a slash */
};

/* The suites that guests have used in this archive, then those that the config hints at. */
void suites_list(const struct wanted *wanted, struct suite_paths *suites);

struct suite {
    const struct wanted *wanted;
    struct slice path, mapping;
    struct release release;
};

/* Fails with -ENOENT if there is no Release. Release it with suite_close(), whatever the result. */
MUST_CHECK int suite_open(struct suite *suite, const struct wanted *wanted, struct slice path,
                          enum freshness freshness);
void suite_close(struct suite *suite);

typedef int suite_getter(const struct wanted *wanted, const struct location *location,
                         const struct object *object);

/* Gets one of its indexes, by hash where the archive offers that: then it cannot have changed. */
MUST_CHECK int suite_get_index(const struct suite *suite, struct slice name,
                               const struct object *object, suite_getter *get);

/* Whether its last part is `stem`, plain or with the suffix of a compression that a catalog is made
 * from. */
bool path_is_index(struct slice path, const char *stem);
