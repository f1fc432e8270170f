/* Package URLs (ECMA-427), which identify packages in records. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/package/ecosystem.h"

#define PURL_REPOSITORY "repository_url"

enum {
    PURL_MAX = 512,
    PURL_QUALIFIERS_MAX = 8,
};

/* The components of a purl, percent-decoded. */
struct purl {
    enum ecosystem ecosystem;
    struct slice name_space, name, version, subpath;
    size_t qualifier_count;
    struct purl_qualifier {
        struct slice key, value;
    } qualifiers[PURL_QUALIFIERS_MAX];
};

/*
 * The result points into `storage`. Fails with -EINVAL unless the type is one of Postern's
 * ecosystems.
 */
MUST_CHECK int purl_parse(struct slice text, struct purl *purl, char storage[PURL_MAX]);

/* Appends the purl in canonical form. */
void purl_format(const struct purl *purl, struct buffer *out);

/*
 * These convert from and to a package name as its ecosystem writes it. Where the namespace is a
 * vendor, the caller of purl_for() sets it.
 */
struct purl purl_for(enum ecosystem ecosystem, struct slice name, struct slice version);
struct package_name purl_package_name(const struct purl *purl);

/* Adds a qualifier, unless the value is empty. */
void purl_qualify(struct purl *purl, const char *key, struct slice value);
