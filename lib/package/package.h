/* One file of one version of a package: all that rules can ask of it. It borrows its texts. */
#pragma once

#include "lib/package/checksum.h"
#include "lib/package/ecosystem.h"

/* The cache stores these numbers. */
enum package_part {
    PART_CODE,
    PART_SIDECAR,     /* it belongs to one file, whose checksums stand for it: a wheel's METADATA */
    PART_DESCRIPTION, /* resolvers read it also of versions that they pass over: go.mod, a POM */
    PART_MENTION,     /* no file, but a version in a list */
};

struct package {
    enum ecosystem ecosystem;
    enum package_part part;
    struct slice name, version;
    /* For apt, what advisories know it by. `distribution` is like "Debian:12". */
    struct slice source_name, source_version, distribution;
    uint64_t size;          /* 0 if it is not known */
    uint64_t published_us;  /* by the registry's own clock; 0 if it does not say */
    uint64_t first_seen_us; /* by the gateway's, where there is no such time */
    struct checksums checksums;
};
