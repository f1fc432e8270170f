/* Follows a POM and its parents, which are looked for in the same registry. */
#pragma once

#include "pkgcache/request/handler.h"

enum {
    MAVEN_PARENTS_MAX = 8
};

struct pom_summary {
    char license[LICENSE_TEXT_MAX + 1]; /* an SPDX expression; may be empty */
    char parent[PACKAGE_PATH_MAX];      /* the path of the parent's POM; may be empty */
};

/* `path` may be the summary's own `parent`. */
MUST_CHECK int maven_read_pom(const struct request_run *run, const char *path,
                              struct pom_summary *summary);
/* Reads the first of the POM and its parents that has a licence. A missing POM has none. */
MUST_CHECK int maven_find_license(const struct request_run *run, const char *path,
                                  struct pom_summary *summary);
