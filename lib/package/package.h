/*
 * One file of one version of a package, with all that rules can test. The struct does not own its
 * strings.
 */
#pragma once

#include "lib/package/checksum.h"
#include "lib/package/ecosystem.h"

/* The cache stores these numbers. */
enum package_part {
    PART_CODE,
    /* metadata of one file, and identified by that file's checksums: a wheel's METADATA */
    PART_SIDECAR,
    PART_DESCRIPTION, /* read by resolvers even for versions that they reject: go.mod, a POM */
    PART_MENTION,     /* not a file, only a version in a list */
    PART_LAYER,       /* a part of an image, which is judged as that image */
};

struct package {
    enum ecosystem ecosystem;
    enum package_part part;
    struct slice name, version;
    /* A Debian package's advisories name its source package. `distribution` is like "Debian:12". */
    struct slice source_name, source_version, distribution;
    uint64_t size;          /* 0 if unknown */
    uint64_t published_us;  /* according to the registry; 0 if the registry gives no time */
    uint64_t first_seen_us; /* when the gateway first saw the file; used if `published_us` is 0 */
    struct checksums checksums;

    /* The cache does not store the rest with a file. */
    struct slice aliases; /* where versions are digests: its tags or branches, between spaces */
    /* From the index at first, where it tells, and from the file itself once `is_examined`. */
    struct slice license; /* an SPDX expression; may be empty */
    bool runs_code;       /* while it is installed or built */
    bool is_examined;
};
