/* The kinds of registry, and what rules need to know of each: its names and order of versions. */
#pragma once

#include "lib/package/version/version.h"

/* The cache stores these numbers: add at the end. */
enum ecosystem {
    ECOSYSTEM_APT,
    ECOSYSTEM_PYPI,
    ECOSYSTEM_NPM,
    ECOSYSTEM_CARGO,
    ECOSYSTEM_GO,
    ECOSYSTEM_CONDA,
    ECOSYSTEM_MAVEN,
    ECOSYSTEM_COUNT,
};

/* In the order of the enum. */
#define ECOSYSTEM_NAMES "apt pypi npm cargo go conda maven"

enum {
    PACKAGE_NAME_MAX = 256,
    PACKAGE_VERSION_MAX = 128,
};

struct ecosystem_facts {
    const char *name, *purl_type;
    version_order *compare;
    const char *name_marks; /* what a name may hold beside letters and digits */
    const char *joiners;    /* those that mean the same as '-' */
    bool ignores_case;
    const char *usual_path;    /* below which clients expect a registry */
    const char *file_suffixes; /* of files that an index may keep outside the registry's path */
    /* The registry that clients use by default, where there is no doubt of it. */
    const char *public_url, *public_hosts;
};

const struct ecosystem_facts *ecosystem_describe(enum ecosystem ecosystem);

/* By its name or its purl type. Fails with -ENOENT. */
int ecosystem_find(struct slice word);

struct package_name {
    char text[PACKAGE_NAME_MAX];
};

/* The spelling that all of a package's spellings share. Empty if no package can have that name. */
struct package_name ecosystem_normalise(enum ecosystem ecosystem, struct slice name);
/* The same, where a star stands for any text. */
struct package_name ecosystem_normalise_glob(enum ecosystem ecosystem, struct slice glob);

bool package_glob_matches(struct slice glob, struct slice name);
bool package_version_is_valid(struct slice version);
