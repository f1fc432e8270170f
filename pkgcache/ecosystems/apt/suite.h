/* A suite is a directory with a Release file: dists/NAME, or the directory of a flat repository. */
#pragma once

#include "pkgcache/ecosystems/apt/release.h"
#include "pkgcache/request/handler.h"

enum {
    SUITES_MAX = 64
};

struct apt_suite_paths {
    size_t count;
    char paths[SUITES_MAX][PACKAGE_PATH_MAX]; /* each is empty, or ends in a slash */
};

/* Lists the suites that guests have used in this archive, followed by those in the config. */
void suites_list(const struct request_run *run, struct apt_suite_paths *suites);

struct apt_suite {
    const struct request_run *run;
    struct slice path, mapping;
    struct apt_release release;
};

/* Fails with -ENOENT if there is no Release. Call suite_close() whatever the result. */
MUST_CHECK int suite_open(struct apt_suite *suite, const struct request_run *run, struct slice path,
                          enum document_freshness freshness);
void suite_close(struct apt_suite *suite);

typedef int suite_getter(const struct request_run *run, const struct cache_location *location,
                         const struct store_object *object);

/*
 * Calls `get` for one of the suite's indexes. Prefers the by-hash URL, whose contents cannot
 * change.
 */
MUST_CHECK int suite_get_index(const struct apt_suite *suite, struct slice name,
                               const struct store_object *object, suite_getter *get);

/*
 * Whether the path's last component is `stem`, alone or with the suffix of a supported compression.
 */
bool path_is_index(struct slice path, const char *stem);
