/* Package URLs (ECMA-427), by which records name packages. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/package/ecosystem.h"

enum {
    PURL_MAX = 512,
    PURL_QUALIFIERS_MAX = 8,
};

/* Its parts, with their escapes undone. */
struct purl {
    enum ecosystem ecosystem;
    struct slice space, name, version, subpath;
    size_t qualifier_count;
    struct purl_qualifier {
        struct slice key, value;
    } qualifiers[PURL_QUALIFIERS_MAX];
};

/* The result borrows from `storage`. Only the types of our ecosystems are known. */
MUST_CHECK int purl_parse(struct slice text, struct purl *purl, char storage[PURL_MAX]);

/* In canonical form. */
void purl_format(const struct purl *purl, struct buffer *out);

/* From, and to, a name as its ecosystem writes it. For apt the caller sets `space`, the vendor. */
struct purl purl_for(enum ecosystem ecosystem, struct slice name, struct slice version);
struct package_name purl_package_name(const struct purl *purl);

/* Does nothing with an empty value. */
void purl_qualify(struct purl *purl, const char *key, struct slice value);
